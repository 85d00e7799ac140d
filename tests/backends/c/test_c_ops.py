"""Every op in the sample table, as C under the sanitizers, against TensorFlow's kernel."""

import os

import c_builds
import pytest
from oracle import kernel_results
from runtimes import assert_close

import gradlower
from gradlower.dialects import row_named
from gradlower.dialects.dtypes import C64, COMPLEX, F32
from gradlower.samples import generators
from gradlower.samples.draw import Draw

SEEDS = range(int(os.environ.get("GRADLOWER_SEEDS", "2")))
OPS = sorted(generators())
FILES = 6
# The shape of these ops' results may depend on their inputs' values.
DYNAMIC = (
    "Where Unique Range DynamicStitch ParallelDynamicStitch "
    "SegmentSum SegmentMean SegmentProd SegmentMax SegmentMin "
    "DynamicPartition SparseFillEmptyRows SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN "
    "SparseSegmentSumGradV2 SparseSegmentMeanGradV2 SparseSegmentSqrtNGradV2"
)


def compiles(name, sample):
    """Only an op whose sizes depend on its data may be refused, with the way out."""
    try:
        return name.removeprefix("tf.") not in DYNAMIC.split() or gradlower.compile(sample, target="c")
    except gradlower.LoweringError as error:
        assert "give it a fixed size" in str(error), name
        return False


@pytest.mark.parametrize("file", range(FILES))
def test_c_matches_tensorflow(file):
    samples = [
        (name, row, seed, sample)
        for name in OPS[file::FILES]
        for seed in SEEDS
        for row in [row_named(name)]
        for sample in [generators()[name](Draw(seed, C64 if row.takes == COMPLEX else F32))]
        if compiles(name, sample.program(row))
    ]
    results = c_builds.run_each([(sample.program(row), sample.inputs) for _, row, _, sample in samples])
    for (name, row, seed, sample), got in zip(samples, results, strict=True):
        assert_close(got, kernel_results(row, sample), f"{name}, seed {seed}")
