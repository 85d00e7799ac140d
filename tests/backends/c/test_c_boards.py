"""The same file on other CPUs and compilers."""

import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
from c_builds import assert_like_tensorflow
from test_c_numerics import LARGE

FIRMWARE = Path(__file__).parents[3] / "examples" / "firmware"
SOME = {
    name: LARGE[name]
    for name in ("ragged tiles", "f64", "panels in strips", "strided", "depthwise", "long sums")
}


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}, which .ci/run installs")


@needs("arm-none-eabi-gcc", "qemu-system-arm")
def test_the_example_firmware_learns_the_digits_on_a_cortex_m4(tmp_path):
    runpy.run_path(FIRMWARE / "export.py")["export"](tmp_path)
    done = subprocess.run(
        ["make", "--silent", "-C", FIRMWARE, f"BUILD={tmp_path}"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    first, *_, last = map(float, re.findall(r"([\d.]+)% right", done.stdout))
    assert first < 30 and last > 93


@needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
def test_neon():
    assert_like_tensorflow(
        SOME, compiler=("aarch64-linux-gnu-gcc", "-O3", "-static"), launcher=["qemu-aarch64"]
    )
