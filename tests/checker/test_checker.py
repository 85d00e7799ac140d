"""`gradlower check` passes the built-in rules and right ones of a user, and refutes wrong ones."""

import subprocess
import sys

import pytest

import gradlower
from gradlower.checker.checking import Checker
from gradlower.cli import main, progress
from gradlower.rules import library

WRONG = {
    "one part in a thousand": "tf.TanhGrad(y, dy) => dy * (1 - y * y) * 1.001",
    "open at zero": "tf.ReluGrad(dy, x) => tf.SelectV2(x >= 0, dy, 0)",
    "closed at six": "tf.Relu6Grad(dy, x) => tf.SelectV2(x > 0 and x <= 6, dy, 0)",
    "a narrow range": "tf.Abs(x) if is_float(x) => tf.SelectV2(x > 12.5 and x < 12.6, 0, tf.Maximum(x, -x))",
    "one attribute value": "tf.LeakyRelu(x, alpha=a) => tf.Maximum(x, a * x)",
    "one layout": "tf.BiasAddGrad(dy, data_format=_) => tf.Sum(dy, axes_except(dy, -1))",
    "a broadcast": "tf.AddV2(x, y) if rank(x) == rank(y) => tf.AddN(x, y)",
    "a nested pattern": "tf.Transpose(tf.Transpose(x, const p), const q) => tf.Transpose(x, compose(q, p))",
    "a repeated name": "tf.Sub(x, x) => x",
    "a literal": "tf.Pow(x, 3) => x * x",
    "integers": "tf.Div(x, y) if is_int(x) => tf.FloorDiv(x, y)",
    "complex numbers": "tf.ReciprocalGrad(y, dy) => -conj(dy) * y * y",
    "complex numbers alone": "tf.Conj(x) => x",
    "a NaN": "tf.SqrtGrad(y, dy) if is_float(y) => dy * 0.5 / y",
    "lost precision": "tf.Identity(x) if dtype(x) == f32 => tf.Cast(tf.Cast(x, DstT=f16), DstT=f32)",
    "an unknown size": "tf.Size(x) if rank(x) == 1 => if is_static(x) then count(x) else 2",
    "a builtin": 'tfl.add(x, y, fused_activation_function="RELU") => tfl.add(x, y)',
    "large values": "tf.Relu(x) if dtype(x) == f32 => tf.Minimum(tf.Maximum(x, 0), 1e12)",
    "tiny values": "tf.Rsqrt(x) if dtype(x) == f32 => tf.SelectV2(x > 0, 1 / tf.Sqrt(x + 1e-20), nan)",
    "a variable": "tf.AssignAddVariableOp(v, x) => tf.AssignVariableOp(v, x)",
}
OUT_OF_RANGE = {
    "infinity": "rule r: tf.Softplus(x) => tf.Log(1 + tf.Exp(x))",
    "NaN": "rule r: tf.SoftplusGrad(dy, x) let e = tf.Exp(x) => dy * e / (1 + e)",
    "f64": "rule r: tf.Abs(x) if dtype(x) == f64 => tf.Sqrt(x * x)",
    "a finite result": "rule r: tf.Atan(x) if dtype(x) == f32 => tf.Atan2(x / (1 + x * x), 1 / (1 + x * x))",
    "a gradient": "gradient tf.Softplus(x) -> y with dy: x: dy * tf.Exp(x) / (1 + tf.Exp(x))",
}
WRONG_GRADIENTS = [
    "gradient tf.Sin(x) -> y with dy: x: dy * tf.Cos(x) * 1.001",
    "gradient tf.Softplus(x) -> y with dy: x: none",
    "gradient tf.Sub(x, y) -> z with dz: x: dz y: dz",
    "gradient tf.Relu6(x) -> y with dy: x: tf.ReluGrad(dy, x)",
    "gradient tf.Transpose(x, const p) -> y with dy: x: tf.Reshape(tf.Transpose(dy, p), shape(x))",
    "gradient tf.TensorListStack(l, s, **_) -> t with dt: l: tf.TensorListFromTensor(-dt, s)",
]
RIGHT = """
rule factored: tf.SigmoidGrad(y, dy) => dy * y - dy * y * y
rule rows: tf.BiasAddGrad(dy) if rank(dy) == 2 => tf.Sum(dy, 0)
rule nested: tf.Exp(tf.Neg(x)) if is_float(x) => 1 / tf.Exp(x)
rule loss: tf.SoftmaxCrossEntropyWithLogits(z, p) => -tf.Sum(p * tf.LogSoftmax(z), -1), tf.Softmax(z) - p
rule regrouped: tf.ReciprocalGrad(y, dy) if is_float(y) => dy * -(y * y)
gradient tf.Softplus(x) -> y with dy: x: dy * tf.Sigmoid(x)
"""
PARTICULAR = "rule wide: tf.Neg(x) if shape(x) == [37] => x * -1"
EXAMPLE = """func.func @f(%x: tensor<37xf32>) {
  %y = "tf.Neg"(%x) : (tensor<37xf32>) -> tensor<37xf32>
  return
}"""


def verdicts(text, **options):
    return gradlower.check_rules(gradlower.load_rules(text), **options).verdicts


def test_every_builtin_rule_passes_without_tensorflow():
    script = "import sys, gradlower.cli as c; sys.modules['tensorflow'] = None; sys.exit(c.main(['check']))"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "agree with the numerical derivative" in run.stdout


def test_right_rules_pass():
    assert [verdict.status for verdict in verdicts(RIGHT)] == ["equivalent"] * 5 + ["derivative"]


def test_a_formula_for_real_numbers_passes_with_a_warning():
    report = gradlower.check_rules(gradlower.load_rules("gradient tf.Exp(x) -> y with dy: x: dy * y"))
    assert report.passed
    assert "warning: rule 'gradient tf.Exp' holds for real numbers only" in str(report)
    assert "complex<f32>" in str(report)


@pytest.mark.parametrize("kind", WRONG)
def test_a_wrong_rule_is_refuted(kind):
    (verdict,) = verdicts(f"rule wrong: {WRONG[kind]}")
    assert verdict.status == "refuted", verdict


@pytest.mark.parametrize("kind", OUT_OF_RANGE)
def test_a_rule_that_overflows_where_the_op_does_not_is_refuted(kind):
    (verdict,) = verdicts(OUT_OF_RANGE[kind])
    assert verdict.status == "refuted", verdict
    assert "overflows or underflows" in verdict.explanation


def test_a_terminal_shows_which_rule_is_being_checked(tmp_path, capsys, monkeypatch):
    (path := tmp_path / "one.rules").write_text("rule r: tf.Square(x) => x * x")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_TICK_SECONDS", 0.01)
    assert main(["check", str(path)]) == 0
    assert "checking rule 1 of 1" in capsys.readouterr().err


@pytest.mark.parametrize("text", WRONG_GRADIENTS)
def test_a_wrong_gradient_is_refuted(text):
    (verdict,) = verdicts(text)
    assert verdict.status == "refuted", verdict
    assert "is not the numerical derivative" in verdict.explanation


def test_the_lowering_of_a_gradient_op_is_not_only_compared_with_itself(monkeypatch):
    wrong_rules = gradlower.load_rules(
        "rule wrong: tf.SoftsignGrad(dy, x) => dy * 1.001 / (1 + tf.Abs(x)) ** 2"
    )
    (wrong,) = wrong_rules
    for rules in library.builtin_rules(), library.builtin_rules("lower"):
        monkeypatch.setattr(rules, "_parts", [*wrong_rules._parts, *rules._parts])
        monkeypatch.setattr(rules, "_by_root", {})
    verdict = Checker(None, [], fast_math=False).verdict(wrong)
    assert verdict.status == "refuted"
    assert "is not the numerical derivative" in verdict.explanation


def test_fast_math_drops_the_guards_from_the_reference():
    (verdict,) = verdicts(f"rule plain: {WRONG['a NaN']}", fast_math=True)
    assert verdict.status == "equivalent"


def test_a_rule_that_never_fires_is_unchecked_until_it_has_an_example():
    (verdict,) = verdicts(PARTICULAR)
    assert (verdict.status, verdict.passed) == ("unchecked", False)
    assert "shape(x) == [37]" in verdict.explanation
    assert [x.status for x in verdicts(PARTICULAR, examples=[EXAMPLE])] == ["equivalent"]


def test_a_failure_shows_its_place_and_a_small_counterexample(tmp_path, capsys):
    (path := tmp_path / "règles.rules").write_text(f"\nrule open: {WRONG['open at zero']}")
    assert main(["check", str(path)]) == 1
    output = capsys.readouterr().out
    assert f"{path}:2:6: error: rule 'open' is wrong" in output
    assert "(tensor<f32>, tensor<f32>) -> tensor<f32>" in output and "= 0.0\n" in output


def test_the_command_checks_the_gradient_of_a_program(tmp_path):
    program, rules = tmp_path / "f.mlir", tmp_path / "wrong.rules"
    program.write_text(
        EXAMPLE.replace("return", "return %y : tensor<37xf32>").replace(") {", ") -> tensor<37xf32> {")
    )
    rules.write_text("gradient tf.Neg(x) -> y with dy: x: dy")
    assert main(["check", "--gradients", str(program)]) == 0
    assert main(["check", "--gradients", str(program), "--patterns", str(rules)]) == 1


def test_bad_input_is_diagnosed(capsys):
    with pytest.raises(gradlower.InputError, match="no rule to check"):
        verdicts("# nothing\n")
    with pytest.raises(gradlower.InputError, match="come from load_rules"):
        gradlower.check_rules("mine.rules")
    with pytest.raises(gradlower.InputError, match="known shape"):
        verdicts(PARTICULAR, examples=[EXAMPLE.replace("37", "?")])
    assert main(["grad", "model.tflite", "-o", "model.tflite"]) == 1
    assert "`grad` writes MLIR text" in capsys.readouterr().err
    with pytest.raises(SystemExit, match="2"):
        main(["check", "--wrt", "x"])
