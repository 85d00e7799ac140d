"""`op` declarations, imports, and what an embedding program adds: xDSL dialects and Python helpers."""

import numpy as np
import pytest
from xdsl.context import Context
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, StringAttr, TensorType, i32
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    attr_def,
    base,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

import gradlower
from gradlower import InputError, LoweringError, RuleError, load_rules

T = "tensor<2x3xf32>"
X = np.linspace(-2, 2, 6, dtype=np.float32).reshape(2, 3)
SWISH = "op my.Swish(x, beta=1.0) = x * tf.Sigmoid(beta * x)\n"


def chain(*ops, type=T):
    """A function that applies each op, written as 'NAME ATTRIBUTES', to the last result."""
    lines = [
        f'%v{at + 1} = "{name}"(%v{at}) {attributes} : ({type}) -> {type}'
        for at, (name, _, attributes) in enumerate(op.partition(" ") for op in ops)
    ]
    return "\n".join(
        [f"func.func @f(%v0: {type}) -> {type} {{", *lines, f"return %v{len(ops)} : {type}", "}"]
    )


def names(module):
    return [op.name for op in module.walk() if not op.name.startswith(("func.", "builtin.module"))]


def result(program, rules, *inputs):
    return gradlower.run(program, inputs or [X], rules=rules).popitem()[1]


@pytest.mark.parametrize("type", [T, "tensor<?x3xf32>"])
@pytest.mark.parametrize("spelling", ["{beta = 1.5 : f32}", "<{beta = 1.5}>"])
def test_one_line_gives_an_op_to_run_grad_and_compile(type, spelling):
    rules, program = load_rules(SWISH.strip()), chain(f"my.Swish {spelling}", type=type)
    s = 1 / (1 + np.exp(-1.5 * X))
    np.testing.assert_allclose(result(program, rules), X * s, rtol=1e-6)
    np.testing.assert_allclose(result(gradlower.compile(program, rules=rules), None), X * s, rtol=1e-6)
    backward = gradlower.grad(program, rules=rules)
    got = result(backward, load_rules(SWISH), X, np.ones_like(X))
    np.testing.assert_allclose(got, s * (1 + 1.5 * X * (1 - s)), rtol=1e-5)


def test_a_gradient_rule_wins_where_it_fits_and_comes_along_with_an_import(tmp_path):
    (tmp_path / "ops.rules").write_text(SWISH + "gradient my.Swish(x) -> y with dy: x: 7 * dy")
    (tmp_path / "mine.rules").write_text('import "ops.rules"')
    rules, ones = load_rules(tmp_path / "mine.rules"), np.ones_like(X)
    assert (result(gradlower.grad(chain("my.Swish"), rules=rules), rules, X, ones) == 7).all()
    assert gradlower.check_gradients(chain("my.Swish {beta = 2.0 : f32}"), rules=rules).passed


def test_an_op_may_have_runs_typed_operands_and_several_results():
    rules = load_rules(
        """
        rule cosh: tf.Cosh(x) => my.Moments(0, tf.Pack(x, 3 * x))[1] + my.Total(x, x, 0.5)
        op my.Total(*terms) = sum(terms)
        op my.Moments(axis: int, x: float):
            let mean = tf.Mean(x, axis)
            => mean, tf.Mean(x * x, axis) - mean * mean
        """
    )
    compiled = gradlower.compile(chain("tf.Cosh"), rules=rules)
    np.testing.assert_allclose(result(compiled, None), X * X + 2 * X + 0.5, atol=1e-5)


def test_lowering_takes_the_gradient_ops_and_does_not_fuse_them_again():
    rules = load_rules(
        "op my.EluGrad(dy, y) = tf.EluGrad(dy, y)  op tf.Cube(x) = x * x * x\n"
        "rule fuse: tf.EluGrad(dy, y) => my.EluGrad(dy, y)"
    )
    left = names(
        gradlower.lower(gradlower.grad(chain("tf.Elu", "tf.Cube", "tf.Exp"), rules=rules), rules=rules)
    )
    assert "tf.Cube" in left and not [name for name in left if "Grad" in name]


def test_the_checker_holds_a_gradient_to_the_formula():
    wrong = load_rules("op my.Cube(x) = x * x * x\ngradient my.Cube(x) -> y with dy: x: 2 * x * x * dy")
    assert [x.status for x in gradlower.check_rules(wrong).verdicts] == ["definition", "refuted"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("op Mish(x) = x", "2:4: error: an op's name starts with its dialect"),
        ("op my.F(x, x) = x", "2:12: error: there is already a parameter 'x'"),
        ("op my.F(x, k=x) = x", "2:14: error: an attribute's default is"),
        ("op my.F(x, k=[0.5]) = x", "2:14: error: an attribute's default is"),
        ("op my.F(x, k=1e40) = x", "2:14: error: an attribute is kept as f32, which cannot hold"),
        ("op my.F(x: real) = x", "2:12: error: an operand's elements are one of"),
        ("op my.F(x) = y", "2:14: error: 'y' is not bound"),
        ("op my.F(x) x", "2:12: error: unexpected 'x'; expected ':' or '='"),
        ("op my.F(x) = my.G(x)\nop my.G(x) = my.F(x)", "3:14: error: 'my.F' is defined by itself"),
        ("op my.F(x) = x\nop my.F(x) = -x", "3:4: error: there is already an op 'my.F'"),
        ("op tf.Tanh(x) = x", "2:4: error: 'tf.Tanh' is built in"),
        (
            "op my.F(x) = tf.RandomUniform(shape(x), dtype=f32)",
            "2:14: error: the formula of 'my.F' cannot use",
        ),
        ("op my.Fuse(x) = x\nrule r: tf.Exp(x) => my.Fuze(x)", "3:22: error: .* did you mean 'my.Fuse'"),
        ('import "none.rules"', "2:8: error: cannot import 'none.rules'"),
    ],
)
def test_a_bad_declaration_is_an_error_at_its_line(text, message):
    with pytest.raises(RuleError, match=f"<text>:{message}"):
        load_rules(f"\n{text}")


@pytest.mark.parametrize(
    ("formula", "op", "message"),
    [
        (SWISH, "my.Swish {bta = 2.0 : f32}", "has no attribute 'bta'; did you mean 'beta'"),
        (SWISH, 'my.Swish {beta = "2"}', "attribute 'beta' must be a float"),
        (SWISH, "my.Swish {T = f32, sum_type = f16}", "has no attribute 'sum_type'"),
        (SWISH, "my.Swish {beta = 1.0e60}", "attribute 'beta' is kept as f32"),
        (SWISH, "my.Swish {beta = true}", "attribute 'beta' must be a float"),
        ("op my.F(x, y) = x + y", "my.F", "takes 2 operands"),
        ("op my.F(x) = tf.Sum(x, 0)", "my.F", "declared as tensor<2x3xf32> but is tensor<3xf32>"),
        ("op my.F(x) = x @ x", "my.F", "does not fit its formula at <text>:1:14"),
    ],
)
def test_a_use_must_fit_the_declaration(formula, op, message):
    with pytest.raises(InputError, match=f"<text>:2:1: error: .*{message}"):
        result(chain(op), load_rules(formula))


def test_a_guard_that_fails_says_why():
    with pytest.raises(LoweringError, match="declined: only vectors"):
        result(chain("my.F"), load_rules('op my.F(x): if rank(x) == 1 else "only vectors" => x'))


@pytest.mark.parametrize("attribute", ["branches=2", "body=1", "fill=nan"])
def test_any_name_and_number_will_do_for_an_attribute(attribute):
    rules = load_rules(f"op my.F(x, {attribute}) = -x")
    assert (result(gradlower.compile(chain("my.F"), rules=rules), None) == -X).all()


def test_gradients_are_checked_through_a_formula_that_names_f32():
    ramp = "op my.Ramp(x) = x * tf.Cast(x > 0, DstT=f32)\ngradient my.Ramp(x) -> y with dy: x: "
    for gradient, holds in (("tf.ReluGrad(dy, x)", True), ("dy", False)):
        rules = load_rules(ramp + gradient)
        assert gradlower.check_gradients(chain("my.Ramp"), rules=rules).passed == holds


def test_a_list_attribute_may_be_a_dense_array():
    rules = load_rules("op my.Flip(x, axes=[0]) = tf.ReverseV2(x, axes)")
    assert (result(chain("my.Flip {axes = array<i64: 1>}"), rules) == X[:, ::-1]).all()


@pytest.mark.parametrize(
    "test",
    ["shape(x)[0] == 2", "not (shape(x) != [2, 3])", "2 in shape(x)", "same_shape(x, tf.Fill([2, 3], 0))"],
)
def test_a_formula_does_not_take_an_unknown_size_for_another(test):
    rules = load_rules(f"op my.F(x) = if {test} then x else -x")
    program = chain("my.F", type="tensor<?x3xf32>")
    assert (result(program, rules) == X).all()
    for make in (gradlower.compile, gradlower.grad):
        with pytest.raises(LoweringError, match="a size is not known until run time"):
            make(program, rules=rules)


def test_a_formula_compares_what_no_unknown_size_can_change():
    rules = load_rules("op my.F(x) = if shape(x) in [[], [2, 4]] or shape(x) != shape(-x) then x else -x")
    assert (result(gradlower.compile(chain("my.F", type="tensor<?x3xf32>"), rules=rules), None) == -X).all()


def test_two_formulas_for_one_op_do_not_mix():
    with pytest.raises(RuleError, match="has two formulas"):
        result(chain("my.Swish"), load_rules(SWISH) + load_rules("op my.Swish(x) = x"))


def test_files_import_each_other_by_relative_paths(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "b.rules").write_text(
        'import "../a.rules"\nfn four(x) = two(two(x))\nrule no: tf.Relu(x) => x'
    )
    (tmp_path / "a.rules").write_text(
        'import "lib/b.rules"\nfn two(x) = x + x\nrule r: tf.Elu(op) => four(op)'
    )
    got = result(chain("tf.Elu", "tf.Relu"), load_rules(tmp_path / "a.rules"))
    np.testing.assert_array_equal(got, np.maximum(4 * X, 0))


SAME = VarConstraint("T", base(TensorType))


@irdl_op_definition
class Scale(IRDLOperation):
    name = "acme.scale"
    x, y = operand_def(SAME), result_def(SAME)
    factor, lanes, unit = prop_def(FloatAttr), attr_def(IntegerAttr[i32]), opt_prop_def(StringAttr)
    traits = traits_def(Pure())


@irdl_op_definition
class Tanh(IRDLOperation):
    name = "acme.tanh"
    x, y = operand_def(TensorType), result_def(TensorType)
    traits = traits_def(Pure())


ACME = Dialect("acme", [Scale, Tanh])


def test_rules_match_and_build_the_ops_of_a_dialect_and_call_a_helper():
    rules = load_rules(
        """
        rule tanh: tf.Tanh(x) => -acme.tanh(-x, like=x)
        rule neg: tf.Neg(x) => acme.scale(x, factor=-0.1, lanes=lanes_of(x))
        rule twice: acme.scale(acme.scale(x, factor=a, lanes=_), factor=b, lanes=n)
            => acme.scale(x, factor=a * b, lanes=n, unit="fused")
        """,
        dialects=[ACME],
        helpers={"lanes_of": lambda x: x.type.get_shape()[-1]},
    )
    module = gradlower.load(chain("tf.Tanh", "tf.Neg"))
    gradlower.LowerGradientsPass(patterns=(rules,)).apply(Context(), module)
    module.verify()
    _, first, tanh, last, _ = list(module.walk())[1:]
    assert [type(op) for op in (first, tanh, last)] == [Scale, Tanh, Scale]
    assert (first.factor.value.data, first.lanes, first.unit) == (-0.1, IntegerAttr(3, i32), None)
    assert (last.factor.value.data, last.unit.data) == (0.1 * 0.1, "fused")


def test_a_formula_gives_an_op_of_a_dialect_its_meaning():
    rules = load_rules("op acme.tanh(x) = tf.Tanh(x)", dialects=[ACME])
    np.testing.assert_allclose(result(chain("acme.tanh"), rules), np.tanh(X))
    backward = gradlower.grad(chain("acme.tanh", "tf.Sin"), rules=rules)
    assert Tanh in map(type, backward.walk())
    assert Tanh in map(
        type, gradlower.lower(backward, rules=load_rules("op acme.tanh(x) = tf.Tanh(x)")).walk()
    )


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        ("-acme.tanh(x)", "leaves open; add `like=x`"),
        ('acme.scale(x, factor="2", lanes=1)', "'factor' must be"),
        ("acme.scale(x, factor=1 / 2, lanes=broken())", "the helper 'broken' raised ZeroDivisionError"),
        ("acme.scale(x, factor=1, lanes=broken(x))", "'broken' takes 0 arguments, not 1"),
    ],
)
def test_a_fault_in_building_such_an_op_names_the_rule(replacement, message):
    with pytest.raises(RuleError, match=f"<text>:1:.*{message}"):
        rules = load_rules(
            f"rule r: tf.Exp(x) => {replacement}", dialects=[ACME], helpers={"broken": lambda: 1 / 0}
        )
        gradlower.lower(chain("tf.Exp"), rules=rules)


def test_the_dialects_of_xdsl_need_no_mention():
    lowered = gradlower.lower(
        chain("tf.Exp"), rules=load_rules("rule r: tf.Exp(x) => arith.mulf(math.exp(x), x)")
    )
    lowered.verify()
    assert names(lowered) == ["math.exp", "arith.mulf"]
