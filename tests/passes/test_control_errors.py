"""Control flow that is ill-formed, or that cannot be lowered, gets an error that says why."""

import pytest

import gradlower

ALIASES = "!f = tensor<2xf32> !i = tensor<i32> !b = tensor<i1> !v = tensor<!tf_type.variant>\n"
HELPERS = """
func.func private @again(%x: !f) -> !f {
  %y = func.call @again(%x) : (!f) -> !f
  return %y : !f
}
func.func private @elsewhere(!f) -> !f
func.func private @same(%x: !f) -> !f { return %x : !f }
func.func private @narrow(%x: !f) -> !v {
  %y = "tf.OptionalFromValue"(%x) : (!f) -> !v
  return %y : !v
}
func.func private @wide(%x: !f) -> !v {
  %both = "tf.Pack"(%x, %x) : (!f, !f) -> tensor<2x2xf32>
  %y = "tf.OptionalFromValue"(%both) : (tensor<2x2xf32>) -> !v
  return %y : !v
}
"""
CONSTANTS = """
  %any = "tf.Const"() <{value = dense<-1> : !i}> : () -> !i
  %two = "tf.Const"() <{value = dense<2> : !i}> : () -> !i
  %list = "tf.TensorListFromTensor"(%x, %any) : (!f, !i) -> !v
  %unset = "tf.TensorListReserve"(%any, %two) : (!i, !i) -> !v
  %none = "tf.OptionalNone"() : () -> !v
"""
ANY = "tensor<*xf32>"
CASES = {
    "'again' calls itself: again -> again": ("%y = func.call @again(%x) : (!f) -> !f", "!f"),
    "declared but has no body": ("%y = func.call @elsewhere(%x) : (!f) -> !f", "!f"),
    "passes 2 values, but 'same' has 1": (
        '%y = "tf.PartitionedCall"(%x, %x) <{f = @same}> : (!f, !f) -> !f',
        "!f",
    ),
    "expects tensor<i32> where 'same' has": (
        '%y = "tf.If"(%p, %x) <{then_branch = @same, else_branch = @same}> : (!b, !f) -> !i',
        "!i",
    ),
    "is a list or an optional": ('%y = "tf.Identity"(%list) : (!v) -> !v', "!v"),
    "not a list that the program itself makes": ('%y = "tf.TensorListLength"(%given) : (!v) -> !i', "!i"),
    "not an optional that the program itself makes": (
        '%y = "tf.OptionalHasValue"(%given) : (!v) -> !b',
        "!b",
    ),
    "where only a tensor will do": ('%y = "tf.Rank"(%list) : (!v) -> !i', "!i"),
    "its index is outside the list": (
        f'%y = "tf.TensorListGetItem"(%list, %two, %any) : (!v, !i, !i) -> {ANY}',
        ANY,
    ),
    "length is not its `num_elements`": (
        f'%y = "tf.TensorListStack"(%list, %any) <{{num_elements = 3}}> : (!v, !i) -> {ANY}',
        ANY,
    ),
    "never set, and whose shape is not known": (
        f'%y = "tf.TensorListStack"(%unset, %any) : (!v, !i) -> {ANY}',
        ANY,
    ),
    "has no bound": ('%y = "tf.TensorListResize"(%list, %n) : (!v, !i) -> !v', "!v"),
    "a value that the optional never has": (f'%y = "tf.OptionalGetValue"(%none) : (!v) -> {ANY}', ANY),
    "depends on a branch": (
        '%o = "tf.If"(%p, %x) <{then_branch = @narrow, else_branch = @wide}> : (!b, !f) -> !v\n'
        f'%y = "tf.OptionalGetValue"(%o) : (!v) -> {ANY}',
        ANY,
    ),
}


@pytest.mark.parametrize("message", CASES)
def test_diagnostic(message):
    ops, type = CASES[message]
    body = f"{CONSTANTS}{ops}\nreturn %y : {type}\n"
    main = f"func.func @main(%x: !f, %n: !i, %p: !b, %given: !v) -> {type} {{{body}}}"
    with pytest.raises(gradlower.GradlowerError, match=rf":\d+:\d+: error: .*{message}"):
        gradlower.compile(ALIASES + main + HELPERS)
