"""Division of i64, which LiteRT has no kernel for, over the whole range."""

import numpy as np
import pytest
from devices import plain_devices

import gradlower

PROGRAM = """func.func @main(%x: tensor<?xi64>, %y: tensor<?xi64>) -> tensor<?xi64> {
  %z = "tf.OP"(%x, %y) : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi64>
  return %z : tensor<?xi64>
}"""


@pytest.mark.parametrize("op", ["FloorDiv", "Div"])
def test_every_magnitude_divides_exactly(op):
    random = np.random.default_rng(0)
    drawn = random.integers(-(2**63), 2**63, 128) >> np.arange(128) % 64
    edges = [sign * 2**n + step for sign in (1, -1) for n in (0, 1, 24, 31, 53, 62) for step in (-1, 0, 1)]
    numbers = [*drawn.tolist(), *edges, -(2**63), 1 - 2**63, 2**63 - 1]
    pairs = [(x, y) for x in numbers for y in numbers if y and x // y < 2**63]
    expected = [x // y + (op == "Div" and x // y < 0 and x % y != 0) for x, y in pairs]
    x, y = np.int64(pairs).T
    for device in plain_devices(gradlower.compile(PROGRAM.replace("OP", op))):
        assert device("main", x=x, y=y)["output_0"].tolist() == expected
        with pytest.raises(RuntimeError):
            device("main", x=x, y=0 * y)
