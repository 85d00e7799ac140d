"""Input that would exhaust memory or the stack is refused, with the limit in the message."""

import numpy as np
import pytest

import gradlower
from gradlower.analysis import facts
from gradlower.frontends.mlir import dense
from gradlower.frontends.mlir import text as mlir
from gradlower.rules import budget, builder

T = "tensor<4xf32>"


def function(body, result_type=T, arguments=f"%x: {T}"):
    return f"func.func @f({arguments}) -> {result_type} {{\n{body}\nreturn %y : {result_type}\n}}"


def constant(name, literal, type):
    return f'{name} = "tf.Const"() <{{value = dense<{literal}> : {type}}}> : () -> {type}\n'


TANH = function(f'%y = "tf.Tanh"(%x) : ({T}) -> {T}')


def apply(rule):
    return gradlower.compile(TANH, rules=gradlower.load_rules(rule))


def doublings(count):
    """A constant of 4 kB, joined to itself `count` times."""
    body, type = (
        constant("%axis", 0, "tensor<i32>") + constant("%c0", 1.0, "tensor<1024xf32>"),
        "tensor<?xf32>",
    )
    for i in range(count):
        half = type if i else "tensor<1024xf32>"
        body += f'%c{i + 1} = "tf.ConcatV2"(%c{i}, %c{i}, %axis) : ({half}, {half}, tensor<i32>) -> {type}\n'
    return function(body + f'%y = "tf.Neg"(%c{count}) : ({type}) -> {type}', type)


def test_folding_stops(monkeypatch):
    monkeypatch.setattr(facts, "MAX_CONSTANT_GROWTH", 1 << 20)
    gradlower.load(doublings(5))
    with pytest.raises(gradlower.InputError, match=r"may add 1 MB of constants.*'tf.ConcatV2'"):
        gradlower.load(doublings(40))


def test_constants_that_rules_make_count_too(monkeypatch):
    monkeypatch.setattr(facts, "MAX_CONSTANT_GROWTH", 1 << 20)
    rule = "rule big: tf.Tanh(x) => sum([tf.Sum(x * constant([[i] * 4] * 25000, f32), 0) for i in range({})])"
    apply(rule.format(1))
    with pytest.raises(gradlower.InputError, match="may add 1 MB of constants"):
        apply(rule.format(4))


def test_replaced_constants_make_room(monkeypatch):
    monkeypatch.setattr(facts, "MAX_CONSTANT_GROWTH", 1 << 20)
    rule = "rule big: tf.Tanh(x) => x * tf.Sum(constant([1] * 100000, f32), 0)"
    body = "".join(f'%x{i + 1} = "tf.Tanh"(%x{i}) : ({T}) -> {T}\n' for i in range(8))
    program = function(body + f'%y = "tf.Neg"(%x8) : ({T}) -> {T}', arguments=f"%x0: {T}")
    assert gradlower.compile(program, rules=gradlower.load_rules(rule))


def test_splats_share_one_limit(monkeypatch):
    for module in (dense, mlir):
        monkeypatch.setattr(module, "MAX_SPLAT_BYTES", 1 << 20)
    type = "tensor<100000xf32>"
    two = constant("%y", 1.0, type) + constant("%a", 2.0, type)
    gradlower.load(function(two, type))
    with pytest.raises(gradlower.InputError, match=r":4:.*may fill 1 MB in all"):
        gradlower.load(function(two + constant("%b", 3.0, type), type))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("[0] * 10 ** 12", "items in all"),
        ("10 ** 12 * [0]", "items in all"),
        ('"a" * 10 ** 12', "items in all"),
        ("[[[0] * 4000] * 4000] * 4000", "items in all"),
        ("[[0] * 10 ** 6 for i in range(1000)]", "items in all"),
        ("doubled([0], 60)", "items in all"),
        ("[0 for i in range(2 * 10 ** 4)]", "iterations and calls"),
        ("[0 for i in range(1000) for j in range(1000) for k in range(1000)]", "iterations and calls"),
        ("branching(60)", "iterations and calls"),
        ("((9 ** 64) ** 64) ** 64", "4096 bits"),
        ("[-x for i in range(2000)]", "ops that one rule may build"),
    ],
)
def test_a_runaway_rule(value, message, monkeypatch):
    monkeypatch.setattr(budget, "MAX_STEPS", 10_000)
    monkeypatch.setattr(builder, "MAX_OPS", 1000)
    functions = """
    fn doubled(items, n) = if n == 0 then items else doubled(items + items, n - 1)
    fn branching(n) = if n == 0 then 1 else branching(n - 1) + branching(n - 1)
    """
    with pytest.raises(gradlower.RuleError, match=message):
        apply(f"{functions} rule runaway: tf.Tanh(x) let value = {value} => x")


@pytest.mark.parametrize(
    "rule",
    [
        f"rule deep: tf.Tanh(x) => {'(' * 5000}x{')' * 5000}",
        f"rule deep: tf.Tanh(x) => x{' + x' * 5000}",
        f"rule deep: {'tf.Tanh(' * 5000}x{')' * 5000} => x",
        f"fn f(x, n) = if n == 0 then x else {'-' * 50}f(x, n - 1) rule deep: tf.Tanh(x) => f(x, 60)",
    ],
    ids=["groups", "operators", "pattern", "calls"],
)
def test_a_deeply_nested_rule(rule):
    with pytest.raises(gradlower.RuleError, match="nested too deeply"):
        apply(rule)


def aliases(first, following, count):
    return f"#a0 = {first}\n" + "".join(f"#a{i + 1} = {following.format(f'#a{i}')}\n" for i in range(count))


def nested_programs(depth):
    tanh = f'%y = "tf.Tanh"(%x) {{note = NOTE}} : ({T}) -> {T}'
    return {
        "modules": "module {" * depth + TANH + "}" * depth,
        "regions": function('"a.b"() ({' * depth + "}) : () -> ()" * depth + tanh.replace("NOTE", "1")),
        "arrays": function(tanh.replace("NOTE", "[" * depth + "]" * depth)),
        "types": function(tanh.replace("NOTE", "tuple<" * depth + ">" * depth)),
        "aliases": aliases("[]", "[{}]", depth) + function(tanh.replace("NOTE", f"#a{depth}")),
        "locations": aliases('loc("a")', 'loc(callsite("b" at {}))', depth)
        + function(tanh.replace("NOTE", "1") + f" loc(#a{depth})"),
    }


@pytest.mark.parametrize("kind", nested_programs(1))
def test_deeply_nested_ir(kind):
    assert gradlower.to_text(gradlower.load(nested_programs(30)[kind]))
    with pytest.raises(gradlower.InputError, match="nested too deeply"):
        gradlower.load(nested_programs(3000)[kind])


@pytest.mark.parametrize("declared", ["tensor<1000000x1000000xf32>", "tensor<?x?xf32>"])
def test_running_a_huge_shape(declared):
    body = f'%y = "tf.Fill"(%sizes, %x) : (tensor<2xi32>, tensor<f32>) -> {declared}'
    program = function(body, declared, "%sizes: tensor<2xi32>, %x: tensor<f32>")
    with pytest.raises(gradlower.InputError, match=r":2:1: .*1000000x1000000xf32.* may take 2 GB"):
        gradlower.run(program, [np.int32([10**6, 10**6]), 1.0])


def test_a_built_in_rule_blames_the_op_first():
    index = "tensor<2xi32>"
    body = constant("%shape", 4, "tensor<1xi32>") + constant("%ones", 1, index)
    body += (
        '%y = "tf.StridedSliceGrad"(%shape, %ones, %ones, %ones, %x)'
        f" : (tensor<1xi32>, {index}, {index}, {index}, {T}) -> {T}"
    )
    with pytest.raises(gradlower.GradlowerError) as caught:
        gradlower.compile(function(body))
    (fault,) = caught.value.diagnostics
    assert fault.location.line == 4 and fault.message.startswith("'tf.StridedSliceGrad' is ill-formed")
    assert fault.notes[0].location.file.startswith("patterns/")


def test_weights_past_the_size_of_a_flatbuffer(monkeypatch):
    monkeypatch.setattr("gradlower.backends.tflite.writer._MAX_FILE_BYTES", 1000)
    t = "tensor<1000xf32>"
    constant = f'%0 = "tf.Const"() {{value = dense<1.0> : {t}}} : () -> {t}'
    program = f"func.func @f() -> {t} {{ {constant} return %0 : {t} }}"
    with pytest.raises(gradlower.LoweringError, match="holds at most 2 GB"):
        gradlower.compile(program)
