"""What rules mean. lit_tests/errors/ has the messages for those that do not load."""

import numpy as np
import pytest

import gradlower
from gradlower.dialects import rows_of
from gradlower.dialects.tf import formulas
from gradlower.rules.library import _builtin_files, builtin_rules

X = np.array([[1, -2, 3], [4, 5, -6]], np.float32)
Y = X[::-1] + 0.5


def program(*ops, result="tensor<2x3xf32>"):
    """Ops on %x and %y, each as `tf.Name(operands) {attributes}`. The results are %0, %1 and so on."""
    lines = []
    for index, op in enumerate(ops):
        name, _, rest = op.partition("(")
        types = ", ".join(["tensor<2x3xf32>"] * rest.count("%"))
        lines.append(f'%{index} = "{name}"({rest} : ({types}) -> {result}')
    body = "\n".join([*lines, f"return %{len(ops) - 1} : {result}"])
    return f"func.func @f(%x: tensor<2x3xf32>, %y: tensor<2x3xf32>) -> {result} {{\n{body}\n}}"


def rewritten(rules, *ops):
    (result,) = gradlower.run(
        gradlower.lower(program(*ops), rules=gradlower.load_rules(rules)), [X, Y]
    ).values()
    return result


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("x - y - 1", X - Y - 1),
        ("x + y * 2 / 4", X + Y / 2),
        ("-x ** 2", -(X**2)),
        ("x * (1 / 4) + 7 // 2", X / 4 + 3),
        ("tf.SelectV2(x > 0 and not y > 4 or x == -6, 1, 0)", (X > 0) & ~(Y > 4) | (X == -6)),
        ("x @ tf.Transpose(y, [1, 0]) @ x", X @ Y.T @ X),
        ("x + [10, 20, 30]", X + np.array([10, 20, 30])),
        ("x / count(x, -1)", X / 3),
        ("if rank(x) == 2 and 3 in shape(x) then y else x", Y),
        ("sum([x * n for n in range(1, 5) if n != 2])", X * 8),
        ("sum([x * a * b for a, b in zip([1, 2], [3, 4])])", X * 11),
        ("tf.ConcatV2(*reversed(tf.Split(0, x, num_split=2)), 0)", X[::-1]),
        ("x * max(shape(x)) + min(shape(x)) * max(4, 5)", X * 3 + 10),
        ("x * [*shape(x), 7][1:][-1]", X * 7),
    ],
)
def test_expressions(formula, expected):
    np.testing.assert_allclose(
        rewritten(f"rule r: tf.TanhGrad(x, y) => {formula}", "tf.TanhGrad(%x, %y)"), expected
    )


def test_functions_may_recurse_come_later_and_hide_built_in_ones():
    rules = """
        rule r: tf.TanhGrad(x, y) let a, b = both(x) => power(a, 3) + b + conj(y)
        fn power(x, n) = if n == 1 then x else x * power(x, n - 1)
        fn both(x): let twice = x + x => x, twice
        fn conj(x) = 100
    """
    np.testing.assert_allclose(rewritten(rules, "tf.TanhGrad(%x, %y)"), X**3 + 2 * X + 100)


def test_an_attribute_that_is_not_mentioned_must_hold_its_default():
    rules = "rule r: tf.LeakyRelu(x) => x * 0"
    assert not rewritten(rules, "tf.LeakyRelu(%x)").any()
    assert not rewritten(rules, "tf.LeakyRelu(%x) {alpha = 0.2 : f32}").any()
    np.testing.assert_allclose(rewritten(rules, "tf.LeakyRelu(%x) {alpha = 0.5 : f32}"), np.maximum(X, X / 2))


def test_a_name_used_twice_matches_one_value():
    rules = "rule r: tf.Sub(x, x) => x"
    np.testing.assert_array_equal(rewritten(rules, "tf.Sub(%x, %x)"), X)
    np.testing.assert_array_equal(rewritten(rules, "tf.Sub(%x, %y)"), X - Y)


@pytest.mark.parametrize("operands", ["%0, %y", "%y, %0"])
def test_commutative_ops_match_in_either_order(operands):
    rules = "rule r: tf.Mul(-x as negated, y) if used_once(negated) => x + 10 * y"
    np.testing.assert_array_equal(rewritten(rules, "tf.Neg(%x)", f"tf.Mul({operands})"), X + 10 * Y)


def test_a_family_stands_for_each_of_its_ops():
    rules = "rule r for A, B in [tf.Sin, tf.Neg], [tf.Cos, tf.Abs]: A(x) => B(x)"
    np.testing.assert_array_equal(rewritten(rules, "tf.Cos(%x)", "tf.Sin(%0)"), -abs(X))


def test_the_first_file_wins():
    rules = gradlower.load_rules("rule a: tf.Sin(x) => x + 1", "rule b: tf.Sin(x) => x + 2")
    (result,) = gradlower.run(gradlower.lower(program("tf.Sin(%x)"), rules=rules), [X, Y]).values()
    np.testing.assert_array_equal(result, X + 1)


def test_a_users_pair_legalizes_without_looping(tmp_path):
    rules = gradlower.load_rules("pair tf.Relu6(x) <=> tfl.relu_0_to_1(x)")
    assert b'"tfl.relu_0_to_1"' in gradlower.compile(
        program("tf.Relu6(%x)"), tmp_path / "out.mlir", rules=rules
    )


def test_lazy_loading_finds_every_built_in_rule():
    everything = builtin_rules()
    rows = [row for dialect in ("tf", "tfl", "nest") for row in rows_of(dialect).values()]
    assert {rule for row in rows for rule in everything.for_op(row)} == set(everything)
    assert {rule for row in rows for rule in everything.gradients(row)} == set(everything.gradients())


def test_each_built_in_file_also_loads_whole():
    """Only then are its rules compared: for two of one name, and for one that hides another."""
    texts = [file.source.text for file in _builtin_files() if not file.source.name.endswith(formulas.FILE)]
    whole = [rule.name for text in texts for rule in gradlower.load_rules(text)]
    assert whole == [rule.name for rule in builtin_rules()]
