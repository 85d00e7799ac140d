"""The driver reuses a rule's outcome for like ops. Here are ops that are alike in all but one way."""

import subprocess
import sys

import numpy as np
import pytest

import gradlower
from gradlower.dialects import row_named, tensor
from gradlower.dialects.dtypes import BOOL
from gradlower.dialects.tensor import Tensor
from gradlower.rules import recipes
from gradlower.rules.calls import Helper
from gradlower.rules.helpers import HELPERS

T = "tensor<2xf32>"
X, Y = np.array([1, -2], np.float32), np.array([3, 5], np.float32)


def program(*ops, returned):
    """Each op is `name = tf.Op(operands) {attributes}`, on %x and %y."""
    lines = []
    for op in ops:
        result, _, call = op.partition(" = ")
        name, _, rest = call.partition("(")
        lines.append(f'%{result} = "{name}"({rest} : ({", ".join([T] * rest.count("%"))}) -> {T}')
    types = ", ".join([T] * returned.count("%"))
    head = f"func.func @f(%x: {T}, %y: {T}) -> ({types}) {{"
    return "\n".join([head, *lines, f"return {returned} : {types}", "}"])


def constant(name, literal):
    return f"{name} = tf.Const() <{{value = dense<{literal}> : {T}}}>"


@pytest.mark.parametrize(
    ("rules", "ops", "expected"),
    [
        pytest.param(
            "rule r: tf.TanhGrad(x, y) => x - 2 * y",
            ["a = tf.TanhGrad(%x, %x)", "b = tf.TanhGrad(%x, %y)", "c = tf.TanhGrad(%y, %x)"],
            [-X, X - 2 * Y, Y - 2 * X],
            id="one value twice",
        ),
        pytest.param(
            "rule r: tf.LeakyReluGrad(x, y, alpha=alpha) => x * alpha",
            [f"{name} = tf.LeakyReluGrad(%x, %y) <{{alpha = {n}.0 : f32}}>" for n, name in enumerate("abc")],
            [X * 0, X, X * 2],
            id="attributes",
        ),
        pytest.param(
            "rule r: tf.TanhGrad(x, const c) => x / value(c)[0]",
            [
                *map(constant, "pqr", ["0.0", "-0.0", "2.0"]),
                *(f"{name} = tf.TanhGrad(%x, %{c})" for name, c in zip("abc", "pqr", strict=True)),
            ],
            [X * np.inf, X * -np.inf, X / 2],
            id="constants",
        ),
        pytest.param(
            "rule r: tf.TanhGrad(x, y) => if used_once(x) then x else y",
            [
                "p = tf.Neg(%x)",
                "q = tf.Abs(%x)",
                "a = tf.TanhGrad(%p, %y)",
                "b = tf.TanhGrad(%q, %y)",
                "c = tf.Neg(%q)",
            ],
            [-X, Y, -abs(X)],
            id="uses",
        ),
        pytest.param(
            "rule r: tf.TanhGrad(tf.Neg(tf.Abs(_)), y) => y\nrule s: tf.TanhGrad(x, _) => x",
            [
                *("o = tf.Abs(%x)", "p = tf.Neg(%x)", "q = tf.Neg(%o)"),
                *("a = tf.TanhGrad(%p, %y)", "b = tf.TanhGrad(%q, %y)", "c = tf.TanhGrad(%p, %y)"),
            ],
            [-X, Y, -X],
            id="producers",
        ),
    ],
)
def test_ops_that_differ_in(rules, ops, expected):
    lowered = gradlower.lower(program(*ops, returned="%a, %b, %c"), rules=gradlower.load_rules(rules))
    np.testing.assert_array_equal(list(gradlower.run(lowered, [X, Y]).values()), expected)


def test_like_ops_do_not_share_a_size_that_depends_on_data():
    first, second = (row_named("tf.Where").infer([Tensor(BOOL, (4,))], {})[0] for _ in range(2))
    assert first.shape != second.shape


def test_like_ops_are_evaluated_once(monkeypatch):
    tried, try_rule = [], recipes.try_rule
    monkeypatch.setattr(
        recipes, "try_rule", lambda rule, *rest: tried.append(rule.name) or try_rule(rule, *rest)
    )
    ops = ["a = tf.TanhGrad(%x, %y)", "b = tf.TanhGrad(%a, %y)", "c = tf.TanhGrad(%b, %a)"]
    assert "TanhGrad" not in gradlower.to_text(gradlower.lower(program(*ops, returned="%c")))
    assert tried.count("tanh_grad") == 1


def test_constants_merge_whatever_the_caches_have_forgotten():
    source = program(constant("c", "1.0"), "a = tf.Maximum(%x, %c)", "b = tf.TanhGrad(%a, %y)", returned="%b")
    first = gradlower.compile(source)
    tensor._small_constant.cache_clear()
    assert gradlower.compile(source) == first


def test_threads_may_be_the_first_to_need_a_rule():
    source = program("a = tf.TanhGrad(%x, %y)", "b = tf.SigmoidGrad(%a, %y)", returned="%b")
    script = f"""
import sys, concurrent.futures, gradlower
sys.setswitchinterval(1e-5)
print(len(set(concurrent.futures.ThreadPoolExecutor(4).map(gradlower.compile, [{source!r}] * 4))))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n"


def test_a_helper_that_gets_a_value_keeps_its_rule_out_of_the_cache(monkeypatch):
    """Whatever its annotations say."""

    def is_negation(values: "list[object]"):
        return values[0].owner.name == "tf.Neg"

    monkeypatch.setitem(HELPERS, "is_negation", Helper(is_negation))
    rules = gradlower.load_rules("rule r: tf.TanhGrad(x, y) => if is_negation([x]) then x else y")
    ops = ["p = tf.Neg(%x)", "q = tf.Abs(%x)", "a = tf.TanhGrad(%p, %y)", "b = tf.TanhGrad(%q, %y)"]
    lowered = gradlower.lower(program(*ops, returned="%a, %b"), rules=rules)
    np.testing.assert_array_equal(list(gradlower.run(lowered, [X, Y]).values()), [-X, Y])


def test_like_firings_do_not_share_a_size_that_depends_on_data():
    rule = """rule r: tf.TanhGrad(x, y) => tf.Sum(tf.Cast(tf.Where(x > 0), DstT=f32), [0, 1]) + y
              rule s: tf.Sum(x, _) => tf.Cast(constant(shape(x)[0], i32), DstT=f32)"""
    source = program("a = tf.TanhGrad(%x, %y)", "b = tf.TanhGrad(%y, %x)", returned="%a, %b")
    found = gradlower.run(gradlower.compile(source, rules=gradlower.load_rules(rule)), [X, Y])
    np.testing.assert_array_equal(list(found.values()), [Y + 1, X + 2])
