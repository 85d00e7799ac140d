"""No rule that defines an op overflows where TensorFlow's kernel does not.

`gradlower check` has nothing to compare such a rule with.
"""

from random import Random

import numpy as np
import pytest
import tensorflow as tf
from oracle import kernel_results

from gradlower.checker.values import extreme_input_sets
from gradlower.dialects import row_named
from gradlower.dialects.dtypes import C64, COMPLEX, F32
from gradlower.interpreter import Interpreter
from gradlower.samples import generators
from gradlower.samples.draw import Draw, Sample

# A convolution is only a sum of products, and its oracle is slow.
DEFINED_BY_RULES = [x for x in sorted(generators()) if not row_named(x).kernel and "Conv" not in x]
WELL_IN_RANGE = 1e34


@pytest.mark.parametrize("name", DEFINED_BY_RULES)
def test_results_are_finite_where_tensorflows_are(name):
    row = row_named(name)
    sample = generators()[name](Draw(0, C64 if row.takes == COMPLEX else F32))
    interpreter = Interpreter(sample.program(row))
    for inputs in (x for seed in range(2) for x in extreme_input_sets(sample.inputs, Random(seed))):
        changed = dict(zip(map(id, sample.inputs), inputs, strict=True))
        extreme = Sample(*(changed.get(id(x), x) for x in sample.operands), **sample.attributes)
        try:
            expected = kernel_results(row, extreme)
        except tf.errors.InvalidArgumentError:  # Such as a range whose ends are swapped.
            continue
        for got, wanted in zip(interpreter.call("main", inputs), expected, strict=True):
            if wanted.dtype.kind == "f":
                assert np.isfinite(got[np.abs(wanted) < WELL_IN_RANGE]).all(), inputs
