"""How `gradlower compile` grows with ten times the ops, or the weights: `python scaling.py [CASE ...]`."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from processes import cost_of

import gradlower

GRADLOWER = Path(sys.executable).with_name("gradlower")
MOST_GROWTH = 12
T = "tensor<8xf32>"
HANDLE = f"tensor<!tf_type.resource<{T}>>"


def function(lines, result, argument_type=T, result_type=T):
    head = f"func.func @main(%v0: {argument_type}) -> {result_type} {{"
    return "\n".join([head, *lines, f"return {result} : {result_type}", "}"])


def op(result, name, *operands, type=T):
    return f'{result} = "tf.{name}"({", ".join(operands)}) : ({", ".join([type] * len(operands))}) -> {type}'


def constant(result, literal, type):
    return f'{result} = "tf.Const"() <{{value = dense<{literal}> : {type}}}> : () -> {type}'


def chain(count):
    """Each op feeds the next."""
    names = ("Tanh", "Sin", "Square", "Sigmoid")
    return function([op(f"%v{i + 1}", names[i % 4], f"%v{i}") for i in range(count)], f"%v{count}")


def shared(count):
    """One value of unknown size, which every op uses."""
    type, names = "tensor<?x8xf32>", ("Mul", "AddV2", "Maximum", "Sub")
    lines = [op(f"%v{i + 1}", names[i % 4], f"%v{i}", "%v0", type=type) for i in range(count)]
    return function(lines, f"%v{count}", type, type)


def wide(count):
    """One op, which uses every value."""
    lines = [op(f"%v{i + 1}", "Tanh", f"%v{i}") for i in range(count)]
    return function([*lines, op("%sum", "AddN", *(f"%v{i}" for i in range(count + 1)))], "%sum")


def products(count):
    """A sum of small matrix products, as in the gradient of weights that many steps share."""
    rows, square, lines = "tensor<2x32xf32>", "tensor<32x32xf32>", []
    for i in range(count):
        lines += [
            op(f"%v{i + 1}", "Tanh", f"%v{i}", type=rows),
            f'%p{i} = "tf.MatMul"(%v{i}, %v{i + 1}) <{{transpose_a = true}}> : ({rows}, {rows}) -> {square}',
            op(f"%s{i + 1}", "AddN", *[f"%s{i}"][:i], f"%p{i}", type=square),
        ]
    return function(lines, f"%s{count}", rows, square)


def variables(count):
    """Each is read and updated."""
    lines = []
    for i in range(count):
        lines += [
            f'%h{i} = "tf.VarHandleOp"() <{{container = "", shared_name = "w{i}"}}> : () -> {HANDLE}',
            f'"tf.AssignAddVariableOp"(%h{i}, %v{i}) : ({HANDLE}, {T}) -> ()',
            f'%v{i + 1} = "tf.ReadVariableOp"(%h{i}) : ({HANDLE}) -> {T}',
        ]
    return function(lines, f"%v{count}")


def weights(megabytes):
    """Ten dense layers, as a .tflite file."""
    width, rng = round((megabytes * 1e6 / 40) ** 0.5), np.random.default_rng(0)
    row, matrix, lines = f"tensor<1x{width}xf32>", f"tensor<{width}x{width}xf32>", []
    for i in range(10):
        lines += [
            constant(f"%w{i}", f'"0x{rng.random(width * width, np.float32).tobytes().hex()}"', matrix),
            f'%v{i + 1} = "tf.MatMul"(%v{i}, %w{i}) : ({row}, {matrix}) -> {row}',
        ]
    return gradlower.compile(function(lines, "%v10", row, row))


# Each at its smaller size.
CASES = {chain: 2000, shared: 2000, wide: 1000, products: 200, variables: 300, weights: 10}


def cost_at(case, size, folder):
    program = case(size)
    source = folder / ("source.mlir" if isinstance(program, str) else "source.tflite")
    source.write_bytes(program.encode() if isinstance(program, str) else program)
    return cost_of(GRADLOWER, "compile", source, "-o", folder / "out.tflite")


def main():
    by_name = {case.__name__: case for case in CASES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(by_name)}; all by default")
    print("| Case | Size | Seconds | Ratio | MB | Ratio |\n|---|---|---|---|---|---|")
    worst = 0
    for name in parser.parse_args().cases or by_name:
        size = CASES[by_name[name]]
        with tempfile.TemporaryDirectory() as folder:
            small, large = (cost_at(by_name[name], size * times, Path(folder)) for times in (1, 10))
        time, memory = large.seconds / small.seconds, large.megabytes / small.megabytes
        worst = max(worst, time, memory)
        print(
            f"| {name} | {size} to {size * 10} | {small.seconds:.1f} to {large.seconds:.1f} | {time:.1f} "
            f"| {small.megabytes:.0f} to {large.megabytes:.0f} | {memory:.1f} |"
        )
    if worst > MOST_GROWTH:
        raise SystemExit(f"a cost grew more than {MOST_GROWTH} times")


if __name__ == "__main__":
    main()
