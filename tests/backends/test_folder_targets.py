"""A target that a user's folder describes. lit_tests/targets/folder/ has the example in examples/targets/."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import gradlower
from gradlower.cli import main

ROOT = Path(gradlower.__file__).parents[1]
STEP = ROOT / "examples" / "digits" / "step.mlir"
T = "tensor<2x3xf32>"


def function(*ops, type=T):
    """Each op is 'NAME OPERAND ...', where a number names an earlier result."""
    lines = []
    for at, (name, *operands) in enumerate(map(str.split, ops)):
        values, types = ", ".join(f"%{x}" for x in operands), ", ".join([type] * len(operands))
        lines.append(f'%{at} = "{name}"({values}) : ({types}) -> {type}')
    return "\n".join(
        [f"func.func @f(%a: {type}, %b: {type}) -> {type} {{", *lines, f"return %{len(ops) - 1} : {type} }}"]
    )


@pytest.fixture
def folder(tmp_path):
    def write(ops, rules="", limits="{}"):
        (tmp_path / "dev").mkdir(exist_ok=True)
        (tmp_path / "dev" / "target.toml").write_text(f'[ops]\n"{ops}" = {limits}\n')
        (tmp_path / "dev" / "dev.rules").write_text(rules)
        return tmp_path / "dev"

    return write


def compiled_ops(program, target, **options):
    return re.findall(r'= "([\w.]+)"', gradlower.compile(program, target=target, **options).decode())


@pytest.mark.parametrize("source", [["tf.Sub a b"], ["tf.Neg b", "tf.AddV2 a 0"]])
@pytest.mark.parametrize("also", ["", "tf.Sub"])
def test_a_rule_that_undoes_a_simplification_wins(folder, source, also):
    target = folder(f"tf.Neg tf.AddV2 {also}", "rule subtract: a - b => a + -b")
    assert compiled_ops(function(*source), target) == ["tf.Neg", "tf.AddV2"]


def test_no_simplification_leaves_the_legal_ops(folder):
    assert compiled_ops(function("tf.Neg b", "tf.AddV2 a 0"), folder("tf.Neg tf.AddV2")) == [
        "tf.Neg",
        "tf.AddV2",
    ]


def test_a_rule_fuses_illegal_ops_before_they_are_lowered(folder):
    rules = (
        "op dev.mish(x) = x * tf.Tanh(tf.Softplus(x))\nrule mish: x * tf.Tanh(tf.Softplus(x)) => dev.mish(x)"
    )
    assert compiled_ops(function("tf.Softplus a", "tf.Tanh 0", "tf.Mul 1 a"), folder("dev.mish", rules)) == [
        "dev.mish"
    ]


def test_a_fused_op_that_is_illegal_goes_back_to_its_formula(folder):
    target = folder(
        "tf.Mul tf.AddV2", "op dev.fma(a, b, c) = a * b + c\nrule fuse: a * b + c => dev.fma(a, b, c)"
    )
    assert compiled_ops(function("tf.Mul a b", "tf.AddV2 0 b"), target) == ["tf.Mul", "tf.AddV2"]


def test_an_op_past_its_limits_is_the_reason_given(folder):
    target = folder("dev.neg", "op dev.neg(x) = -x\nrule negate: -x => dev.neg(x)", "{ rank = 1 }")
    with pytest.raises(gradlower.LoweringError, match=r"'negate' applies, but .* takes ranks up to 1"):
        compiled_ops(function("tf.Neg a"), target)


def test_a_listed_op_must_pass_its_guards(folder):
    target = folder("dev.neg", 'op dev.neg(x): if rank(x) == 1 else "only vectors" => -x')
    with pytest.raises(gradlower.LoweringError, match="does not apply: only vectors"):
        compiled_ops(function("dev.neg a"), target)


def test_tablegen_patterns_can_name_the_folders_ops(folder):
    target = folder("dev.mul_add", "op dev.mul_add(a, b, c) = a * b + c")
    (target / "a.td").write_text("def : Pat<(TF_AddV2Op (TF_MulOp $a, $b), $c), (Dev_MulAddOp $a, $b, $c)>;")
    assert compiled_ops(function("tf.Mul a b", "tf.AddV2 0 b"), target) == ["dev.mul_add"]


def test_only_a_reduction_has_a_limit_on_axes(folder):
    with pytest.raises(gradlower.InputError, match=r"target.toml:2:\d+: error: 'axes' does not apply"):
        compiled_ops(function("tf.Neg a"), folder("neg", limits="{ axes = 1 }"))


def test_a_rule_that_undoes_the_lowering_of_an_illegal_op_loses(folder):
    rule = "rule divide: a / b => a * tf.Reciprocal(b)"
    assert compiled_ops(function("tf.Reciprocal a"), folder("tf.Const tf.Div", rule)) == [
        "tf.Const",
        "tf.Div",
    ]
    with pytest.raises(gradlower.LoweringError, match=r"(?s)dev has no 'tf.Div'.*another rule undoes it"):
        compiled_ops(function("tf.Div a b"), folder("tf.Const tf.Mul", rule))


@pytest.mark.parametrize(
    ("type", "reason"),
    [
        ("tensor<2xf64>", "takes f32, not f64"),
        ("tensor<1x2x3xf32>", "ranks up to 2"),
        ("tensor<*xf32>", "is not known"),
    ],
)
@pytest.mark.parametrize("name", ["tf.Exp", "other.send"])
def test_limits_hold_for_an_op_of_any_dialect(folder, name, type, reason):
    target = folder(name, limits='{ types = "f32", rank = 2 }')
    assert compiled_ops(function(f"{name} a"), target) == [name]
    with pytest.raises(gradlower.LoweringError, match=f"on dev, '{name}' .*{reason}"):
        compiled_ops(function(f"{name} a", type=type), target)


def test_types_are_about_what_a_variable_holds(folder):
    handle = f"tensor<!tf_type.resource<{T}>>"
    program = f"""func.func @f(%a: {T}) -> {T} {{
        %v = "tf.VarHandleOp"() {{shared_name = "v"}} : () -> {handle}
        %old = "tf.ReadVariableOp"(%v) : ({handle}) -> {T}
        "tf.AssignVariableOp"(%v, %a) : ({handle}, {T}) -> ()
        return %old : {T} }}"""
    listed = "tf.VarHandleOp tf.ReadVariableOp tf.AssignVariableOp tf.Const tf._CallOnce"
    assert "tf.ReadVariableOp" in compiled_ops(program, folder(listed, limits='{ types = "f32" }'))
    with pytest.raises(gradlower.LoweringError, match=r"'tf.AssignVariableOp' takes f16, not f32"):
        compiled_ops(program, folder(listed, limits='{ types = "f16" }'))


def test_the_constants_of_an_illegal_op_get_no_error_of_their_own(folder):
    with pytest.raises(gradlower.LoweringError) as raised:
        compiled_ops(function("tf.SigmoidGrad a b"), folder("tf.Mul"))
    assert [x.message for x in raised.value.diagnostics] == ["cannot lower 'tf.Sub' for dev"]


def test_pairs_and_builtins_mix_with_other_ops(folder):
    target = folder("dev.exp tf.Mul tanh", "op dev.exp(x) = tf.Exp(x)\npair tf.Exp(x) <=> dev.exp(x)")
    program = function("tf.Exp a", "tf.Tanh 0", "tf.Mul 1 b")
    assert compiled_ops(program, target) == ["dev.exp", "tfl.tanh", "tf.Mul"]
    ones = np.ones((2, 3), np.float32)
    text = gradlower.compile(program, target=target).decode()
    (got,) = gradlower.run(text, [ones, ones], rules=gradlower.load_rules(target)).values()
    np.testing.assert_allclose(got, np.tanh(np.e), rtol=1e-6)


def test_verify_finds_a_wrong_rule(folder, tmp_path, capsys):
    (tmp_path / "in.mlir").write_text(function("tf.Sub a b"))
    target = folder("tf.AddV2", "rule subtract: a - b => a + b")
    assert main(["compile", str(tmp_path / "in.mlir"), "--target", str(target), "--verify", "-o", "-"]) == 1
    assert "times what rounding explains" in capsys.readouterr().err


def test_a_list_of_builtins_gets_a_tflite_file_with_no_others(folder):
    content = gradlower.compile(function("tf.TanhGrad a b"), target=folder("mul sub"))
    assert set(re.findall(r'"tfl\.(\w+)"\(%', gradlower.to_text(gradlower.load(content)))) == {"mul", "sub"}
    with pytest.raises(gradlower.LoweringError, match=r"dev has no 'tfl\.sub'"):
        gradlower.compile(function("tf.TanhGrad a b"), target=folder("mul"))


@pytest.mark.parametrize("name", ["litert", "micro"])
def test_a_copy_of_a_built_in_target_gives_the_same_file(name, tmp_path):
    shutil.copytree(
        ROOT / "patterns" / "targets" / name, tmp_path / "copy", ignore=shutil.ignore_patterns("*.rules")
    )
    assert gradlower.compile(STEP, target=tmp_path / "copy") == gradlower.compile(STEP, target=name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1:1: error: the target has no op"),
        ("\n[ops", "2:5: error: not TOML"),
        (
            "# rank\nstatic_shape = true",
            "2:1: error: unknown key 'static_shape'; did you mean 'static_shapes'",
        ),
        ('static_shapes = "yes"', "1:1: error: 'static_shapes' must be true or false"),
        ('\ufeff[ops]\r\n"tf.Neg tf.Mull" = {}', "2:9: error: unknown op 'tf.Mull'; did you mean 'tf.Mul'"),
        ("[ops]\nstatic_shapes = true", "2:1: error: 'static_shapes' is no op; move it above"),
        ("[ops]\r\n# caf\udce9", "2:6: error: not UTF-8"),
        ("[ops]\nMul = {}", "2:1: error: unknown op 'Mul'"),
        ("[ops]\ntf.Mul = {}", '2:1: error: put a key with a dot in quotes: "tf.Mul"'),
        (
            '[ops]\n"tf.Neg" = { rank = 1 }\n"tf.Mul" = { rank = "4" }',
            "3:14: error: 'rank' must be a whole number",
        ),
        ('[ops]\n"tf.Mul" = { types = "float32" }', "2:14: error: unknown element type 'float32'"),
        ('[ops]\n"tf.Mul" = { rnk = 4 }', "2:14: error: unknown limit 'rnk'; did you mean 'rank'"),
        ('[ops]\n"tf.Mul" = { taps = 4 }', "2:14: error: 'taps' does not apply to 'tf.Mul'"),
        ('[ops]\n"tf.Mul" = {}\n"tf.Neg tf.Mul" = {}', "3:9: error: 'tf.Mul' is listed twice"),
    ],
)
def test_a_bad_description_is_an_error_at_its_line(tmp_path, text, message):
    (tmp_path / "target.toml").write_text(text, "utf-8", "surrogateescape", newline="")
    with pytest.raises(gradlower.InputError, match=re.escape(f"target.toml:{message}")):
        gradlower.compile(function("tf.Mul a b"), target=tmp_path)
