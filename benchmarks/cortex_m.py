"""Instructions and RAM for one step at batch 8 on an emulated Cortex-M4. The exit status is 1 on a miss."""

import subprocess
import sys
from pathlib import Path

import keras
from keras import layers
from tables import misses

import gradlower

ROOT = Path(__file__).parent.parent
BATCH = 8
MAIN = """
#include <stdio.h>
#include "board.h"
#include "net.h"

static net_state state;
static unsigned char scratch[NET_SCRATCH_BYTES] __attribute__((aligned(64)));
static float x[8 * 28 * 28], loss;
static int32_t y[8 * 10]; /* Zeros, as labels or as rows of floats. */

int main(void) {
    for (unsigned at = 0; at < sizeof x / sizeof *x; at++) x[at] = at * 37 % 101 / 101.0f;
    net_init(&state);
    start_counting();
    const int fault = net_train(&state, scratch, x, (const void *)y, &loss);
    printf("%lu %u", instructions_counted(), (unsigned)(sizeof state + sizeof scratch));
    return fault;
}
"""


def mlp():
    model = keras.Sequential([keras.Input([144]), layers.Dense(32, "relu"), layers.Dense(10)])
    model.compile("sgd", keras.losses.CategoricalCrossentropy(from_logits=True))
    return model


def lenet():
    features = [x for n in (6, 16) for x in (layers.Conv2D(n, 5, activation="relu"), layers.MaxPooling2D())]
    head = [layers.Flatten(), layers.Dense(24, "relu"), layers.Dense(10)]
    model = keras.Sequential([keras.Input([28, 28, 1]), *features, *head])
    model.compile(
        keras.optimizers.SGD(momentum=0.9), keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    )
    return model


# The most instructions, and the RAM that AIfES takes.
TARGETS = {mlp: (256_000, 65_568), lenet: (13_000_000, 518_440)}


def cost_of_a_step(model, folder):
    folder.mkdir(parents=True, exist_ok=True)
    gradlower.compile(model, folder / "net.c", target="c", batch_size=BATCH)
    (main := folder / "main.c").write_text(MAIN)
    command = ["make", "--silent", "-C", ROOT / "examples" / "firmware", f"BUILD={folder}", f"MAIN={main}"]
    return map(int, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split())


if __name__ == "__main__":
    print("| Model | Instructions | RAM, bytes |\n| --- | --- | --- |")
    limits = {}
    for make, (most, peers_ram) in TARGETS.items():
        name = make.__name__
        instructions, ram = cost_of_a_step(make(), ROOT.resolve() / "build" / "cortex_m" / name)
        print(f"| {name} | {instructions:,} | {ram:,} |")
        limits |= {f"{name}: instructions": (instructions, most), f"{name}: RAM": (ram, peers_ram)}
    sys.exit("\n".join(misses(limits)) or 0)
