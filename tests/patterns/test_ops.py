"""Every op in the sample table, against TensorFlow's kernel: interpreted, and compiled for LiteRT."""

import os

import pytest
from oracle import kernel_results
from runtimes import assert_close, interpreters, invoke

import gradlower
from gradlower.dialects import row_named, rows_of
from gradlower.dialects.dtypes import C64, COMPLEX, F32
from gradlower.dialects.table import Effect
from gradlower.samples import generators
from gradlower.samples.draw import Draw

SEEDS = range(int(os.environ.get("GRADLOWER_SEEDS", "8")))
OPS = sorted(generators())
REAL_OPS = [name for name in OPS if row_named(name).takes != COMPLEX]  # LiteRT has no complex arithmetic.


def test_every_op_that_maps_arrays_to_arrays_has_samples():
    def is_plain(row):
        elements = {slot.element for slot in (*row.operands, *row.results)}
        return row.operands and row.effect is Effect.NONE and not elements & {"resource", "variant", "string"}

    # tf.raw_ops has neither. test_random.py and test_control_flow.py cover them.
    without_oracle = {"tf._Philox", "tf.XlaDynamicUpdateSlice"}
    assert {
        name for name, row in rows_of("tf").items() if is_plain(row)
    } - generators().keys() == without_oracle


@pytest.mark.parametrize("name", OPS)
def test_interpreter_matches_tensorflow(name):
    for seed in SEEDS:
        row, sample = row_named(name), generators()[name](Draw(seed, F32 if name in REAL_OPS else C64))
        results = gradlower.run(sample.program(row), sample.inputs).values()
        assert_close(results, kernel_results(row, sample), f"seed {seed}")


@pytest.mark.parametrize("name", [name for name in REAL_OPS if name not in ("tf.Complex", "tf.RFFT")])
def test_litert_matches_tensorflow(name):
    """Odd seeds leave the batch size unknown, and run one file at three sizes."""
    for seed in SEEDS:
        row = row_named(name)
        samples = [generators()[name](Draw(seed, batch=batch)) for batch in ((2, 1, 3) if seed % 2 else (2,))]
        content = gradlower.compile(samples[0].program(row, samples[-1]))
        for interpreter in interpreters(content):
            for sample in samples:
                assert_close(invoke(interpreter, sample.inputs), kernel_results(row, sample), f"seed {seed}")
