"""The traps of LiteRT's WHILE, each in the smallest program that falls into it."""

import numpy as np
import pytest
from runtimes import assert_close, interpreters, invoke

import gradlower

LOOP = """
!i = tensor<i32> !t = {type}
func.func @main(%n: !i, %a: !t, %b: !t) -> (!t, !t) {{
  %end:3 = "tf.While"(%n, %a, %b) <{{cond = @cond, body = @body}}> : (!i, !t, !t) -> (!i, !t, !t)
  return %end#1, %end#2 : !t, !t
}}
func.func private @cond(%n: !i, %a: !t, %b: !t) -> !i {{ return %n : !i }}
func.func private @body(%n: !i, %a: !t, %b: !t) -> (!i, !t, !t) {{
  %one = "tf.Const"() <{{value = dense<1> : !i}}> : () -> !i
  %left = "tf.Sub"(%n, %one) : (!i, !i) -> !i
  {body} : !i, !t, !t
}}
"""
# Left to itself, gradlower computes a convolution with such a filter as a matrix product.
NATIVE_CONVOLUTION = """
rule native: tf.Conv2D(x, tf.Transpose(filter, _), **_)
    => tfl.conv_2d(x, filter, constant([0, 0, 0], f32), padding="SAME", stride_h=1, stride_w=1)
"""
BODIES = {
    "swap": "return %left, %b, %a",
    "shift": '%c = "tf.AddV2"(%a, %b) : (!t, !t) -> !t return %left, %c, %a',
    "changing filter": """
        %order = "tf.Const"() <{value = dense<[1, 2, 3, 0]> : tensor<4xi32>}> : () -> tensor<4xi32>
        %filter = "tf.Transpose"(%b, %order) : (!t, tensor<4xi32>) -> !t
        %c = "tf.Conv2D"(%a, %filter) <{padding = "SAME", strides = [1, 1, 1, 1]}> : (!t, !t) -> !t
        %d = "tf.Cos"(%b) : (!t) -> !t
        return %left, %c, %d""",
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", BODIES)
def test_loop(name, threads):
    text = LOOP.format(type="tensor<3x3x3x3xf32>", body=BODIES[name])
    arguments = [np.array(3, np.int32), *np.random.default_rng(0).uniform(-1, 1, (2, 3, 3, 3, 3)).astype("f")]
    expected = list(gradlower.run(text, arguments).values())
    content = gradlower.compile(text, rules=gradlower.load_rules(NATIVE_CONVOLUTION))
    for interpreter in interpreters(content, num_threads=threads):
        assert_close(invoke(interpreter, arguments), expected)
