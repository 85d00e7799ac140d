"""LiteRT's planner lets an op write over a view of a tensor that others still need."""

import numpy as np
import pytest
from devices import builtins_in
from runtimes import assert_close, interpreters, invoke

import gradlower

PROGRAM = """
!t = tensor<2x3x{element}> !u = tensor<3x2x{element}> !s = tensor<2xi32>
func.func @main(%x: !t, %y: !u) -> (!u, !t) {{
  %sizes = "tf.Const"() <{{value = dense<[3, 2]> : !s}}> : () -> !s
  %owner = "tf.Neg"(%x) : (!t) -> !t
  %shared = {shared}
  %view = "tf.Reshape"(%shared, %sizes) : (!t, !s) -> !u
  %over = {over}
  %first = "tf.Neg"(%over) : (!u) -> !u
  %second = "tf.Neg"(%shared) : (!t) -> !t
  return %first, %second : !u, !t
}}
"""
IN_PLACE = '"tf.Mul"(%owner, %x) : (!t, !t) -> !t'
OVERWRITERS = {
    **{name: f'"tf.{name}"(%view, %y) : (!u, !u) -> !u' for name in ("AddV2", "Sub", "Mul", "Div")},
    "right operand": '"tf.Sub"(%y, %view) : (!u, !u) -> !u',
    "Softmax": '"tf.Softmax"(%view) : (!u) -> !u',
}


@pytest.mark.parametrize(("name", "element"), [*((name, "f32") for name in OVERWRITERS), ("Mul", "i32")])
def test_a_shared_tensor_survives(name, element):
    text = PROGRAM.format(element=element, shared=IN_PLACE, over=OVERWRITERS[name])
    x = np.arange(2, 8, dtype=element[0]).reshape(2, 3)
    inputs = [x, x.reshape(3, 2) + 1]
    for interpreter in interpreters(gradlower.compile(text)):
        assert_close(invoke(interpreter, inputs), gradlower.run(text, inputs).values())


def test_a_tensor_with_its_own_buffer_is_not_copied():
    text = PROGRAM.format(element="f32", shared='"tf.Exp"(%owner) : (!t) -> !t', over=OVERWRITERS["Mul"])
    assert builtins_in(gradlower.compile(text), "main") == ["NEG", "EXP", "RESHAPE", "MUL", "NEG", "NEG"]
