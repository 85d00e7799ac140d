"""Rules in TableGen form: what they match and build, and what is skipped or refused."""

import numpy as np
import pytest
from runtimes import assert_close, interpreters, invoke

import gradlower
from gradlower.checker.checking import QUICK, Checker
from gradlower.dialects import row_named, rows_of
from gradlower.dialects.dtypes import F32, F64
from gradlower.rules.tablegen.vocabulary import attribute_order
from gradlower.samples import generators
from gradlower.samples.draw import Draw, Sample

TO_BUILTINS = """
def Direct : Pat<(TF_TanhGradOp $y, $dy),
  (TFL_MulOp $dy,
    (TFL_SubOp (Arith_ConstantOp ConstantAttr<RankedF32ElementsAttr<[]>, "1.0f">),
               (TFL_SquareOp $y), TFL_AF_None), TFL_AF_None)>;
"""
FORMS = r"""
#ifndef FORMS
include "mlir/IR/PatternBase.td"
include "tensorflow/compiler/mlir/lite/ir/tfl_ops.td"
class GetScalarOfType<int n> : NativeCodeCall<
  "GetScalarOfType(getElementTypeOrSelf($0), " # n # ")"> { let numReturns = 1; }
def ChannelsLast : ConstantAttr<TF_ConvnetDataFormatAttr, "\"NHWC\"">;
def HasAxes : Type<Neg<HasAnyRankOfPred<[0]>>, "no scalar">;
defvar Two = GetScalarOfType<2>;

def Bias : Pat<(TF_BiasAddOp TensorOf<[F32, F64]>:$x, $b, ChannelsLast:$_), (TF_AddV2Op $b, $x)>;
def Loss : Pattern<(TF_SoftmaxCrossEntropyWithLogitsOp:$op AnyStaticShapeTensor:$z, $p),
  [(TF_LogSoftmaxOp:$log (TF_AddV2Op $z, (TF_ZerosLikeOp $p))),
   (TF_NegOp (TF_SumOp (TF_MulOp $p, $log), (TF_ConstOp (GetI64ScalarElementsAttr<-1>)), ConstBoolAttrFalse)),
   (TF_SubOp (TF_ExpOp $log), $p)],
  [(HasAxes $z), (TF_FloatTensor $op__1)]>;
class Doubling<Op Add> : Pat<(Add F32Tensor:$x, $x), (TF_MulOp $x, (TF_ConstOp (Two $x)))>;
foreach add = [TF_AddOp, TF_AddV2Op] in def Twice#add : Doubling<add>;
multiclass Fusing<Op From, Op To> {
  def _relu : Pat<(TF_ReluOp (From F32Tensor:$a, $b)), (To $a, $b, TFL_AF_Relu)>;
}
defm Sub : Fusing<TF_SubOp, TFL_SubOp>;
def Lookup : Pat<(TF_GatherV2Op $x, $i, (Arith_ConstantOp ElementsAttr:$axis), $batch),
  (TFL_GatherOp $x, $i, ExtractSingleElementAsInt32:$axis, (convertIntAttrTo32Bit $batch)),
  [], (addBenefit 5)>;
def Squared : Pat<(TF_PowOp $x, (TF_ConstOp ConstantAttr<RankedF32ElementsAttr<[]>, "2.0f">)),
  (TF_SquareOp $x)>;
def Pair : Pat<(TF_AddNOp (variadic F32Tensor:$a, $b)), (TF_AddV2Op $a, $b)>;
def Pool : Pat<(TF_AvgPoolOp $x, IsIntList1XY1:$size, IsIntList1XY1:$step, $padding, ChannelsLast:$_),
  (TFL_AveragePool2DOp $x, ExtractI32At<1>:$size, ExtractI32At<2>:$size, $padding,
    ExtractI32At<1>:$step, ExtractI32At<2>:$step, TFL_AF_None)>;
#endif
"""


@pytest.fixture
def load(tmp_path):
    def loaded(text):
        (path := tmp_path / "rules.td").write_text(text)
        return gradlower.load_rules(path)

    return loaded


def quick_checker(rules):
    checker = Checker(rules, [], fast_math=False)
    checker.effort = QUICK
    return checker


def test_each_form_gives_a_right_rule_in_order_of_benefit(load):
    rules = load(FORMS)
    names = [
        "Lookup",
        "Sub_relu",
        "Squared",
        "Bias",
        "Loss",
        "TwiceTF_AddOp",
        "TwiceTF_AddV2Op",
        "Pair",
        "Pool",
    ]
    assert ([rule.name for rule in rules], rules.warnings) == (names, [])
    checker = quick_checker(rules)
    assert [checker.verdict(rule).status for rule in rules] == ["equivalent"] * len(names)


def test_a_pattern_may_go_straight_to_builtins(load):
    row = row_named("tf.TanhGrad")
    y, dy = (sample := generators()[row.name](Draw(3))).inputs
    assert "tfl.square" in gradlower.to_text(gradlower.lower(sample.program(row), rules=load(TO_BUILTINS)))
    for interpreter in interpreters(gradlower.compile(sample.program(row), rules=load(TO_BUILTINS))):
        assert_close(invoke(interpreter, [y, dy]), [dy * (1 - y * y)])


RUNNABLE = {
    "tf.Conv2DBackpropInput": """def P : Pat<
      (TF_Conv2DBackpropInputOp $sizes, $w, $dy, IsIntList1XY1:$step, $_, IsSameOrValid:$padding),
      (TFL_TransposeConvOp $sizes,
        (TF_TransposeOp $w, (Arith_ConstantOp ConstantAttr<I32VectorElementsAttr<4>, "{2, 0, 1, 3}">)),
        $dy, (CreateNoneValue $dy), $padding, ExtractI32At<1>:$step, ExtractI32At<2>:$step, TFL_AF_None)>;""",
    "tf.FakeQuantWithMinMaxArgs": """def P : Pat<(TF_FakeQuantWithMinMaxArgsOp $x, $low, $high, $n, $narrow),
      (TF_FakeQuantWithMinMaxVarsOp $x, (TF_ConstOp $low), (TF_ConstOp $high), $n, $narrow)>;""",
    "tf.TopKV2": "def P : Pat<(TF_TopKV2Op $x, $k, $_), (TFL_TopKV2Op $x, $k)>;",
}


@pytest.mark.parametrize("name", RUNNABLE)
def test_a_pattern_works_through_run_opt_and_compile(load, name):
    rules, sample = load(RUNNABLE[name]), generators()[name](Draw(1, batch=3))
    program = sample.program(row_named(name))
    expected = list(gradlower.run(program, sample.inputs).values())
    assert [verdict.passed for verdict in map(quick_checker(rules).verdict, rules)] == [True]
    assert_close(gradlower.run(program, sample.inputs, rules=rules).values(), expected)
    assert_close(gradlower.run(gradlower.lower(program, rules=rules), sample.inputs).values(), expected)
    for interpreter in interpreters(gradlower.compile(program, rules=rules)):
        assert_close(invoke(interpreter, sample.inputs), expected)


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_a_typed_constant_limits_the_pattern_to_its_type(load, dtype):
    program = Sample(*np.ones((2, 3), dtype.numpy)).program(row_named("tf.TanhGrad"))
    assert ("tfl." in gradlower.to_text(gradlower.lower(program, rules=load(TO_BUILTINS)))) == (dtype is F32)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('def Cpp : NativeCodeCall<"f($0)">; def P : Pat<(TF_NegOp $x), (Cpp $x)>;', "'Cpp' needs C++"),
        (
            'def C : Constraint<CPred<"f($0)">>; def P : Pat<(TF_NegOp $x), (TF_AbsOp $x), [(C $x)]>;',
            "needs C++",
        ),
        ("def P : Pat<(TF_CholeskyOp $x), (TF_AbsOp $x)>;", "does not know 'TF_CholeskyOp'"),
        ("def P : Pat<(TF_SigmiodGradOp $y, $d), (TF_AbsOp $y)>;", "did you mean 'TF_SigmoidGradOp'?"),
        ("def P : Pat<(TF_NegOp $x), (TFL_LogistcOp $x)>;", "did you mean 'TFL_LogisticOp'?"),
        ("def P : Pat<(TF_NegOp $x), (TF_AbsOp $x), [(HasOneUser $x)]>;", "did you mean 'HasOneUse'?"),
        ('def P : Pat<(TF_NegOp $x), (TF_CastOp $x, (returnType "f($0)"))>;', "`returnType` needs C++"),
        ("def P : Pat<(TF_NegOp $x, $y), (TF_AbsOp $x)>;", "takes 1 operand"),
        ("def P : Pat<(TF_NegOp $x), (TFL_AddOp $x, $x, ConstBoolAttrTrue)>;", "must be"),
        ("def P : Pat<(TF_ConstOp $x), (Arith_ConstantOp $x)>;", "converts constants itself"),
        ("def P : Pat<(TF_NegOp $x), !if(1, (TF_AbsOp $x), ?)>;", "does not know '!if("),
        ("def P : Included<TF_NegOp>;", "does not know 'Included'"),
        (
            "def P : Pat<(TF_ScatterNdOp $i, $u, $s), "
            "(TF_TensorScatterAddOp (TF_FillOp $s, (TF_ConstOp (GetScalarOfType<0> $u))), $i, $u)>;",
            "would never stop",
        ),
        ("class Loop : Loop; def P : Pat<(TF_NegOp Loop:$x), (TF_AbsOp $x)>;", "does not know 'Loop'"),
    ],
)
def test_a_pattern_that_cannot_run_is_skipped_by_name(load, text, reason):
    rules = load(text + TO_BUILTINS)
    (warning,) = rules.warnings
    assert "warning: skipping the pattern 'P'" in str(warning) and reason in warning.message
    assert [rule.name for rule in rules] == ["Direct"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def P : Pat<(TF_NegOp $x), (TF_AbsOp $y)>;", r"rules.td:1:38: error: '\$y' is not bound"),
        ("def P : Pat<(TF_NegOp $x) (TF_AbsOp $x)>;", "rules.td:1:27: error: unexpected"),
        ("def P : Pat<(TF_NegOp $x)>;", "needs a source pattern and a result"),
        ("class C<int n> : Pat<n, n>; def P : C<1, 2>;", "takes 1 argument, not 2"),
        ("def P : Pat<(TF_NegOp $x), (TF_AbsOp (TF_NoOpOp))>;", "has no result"),
        ("def P : Pat<", "ends too early"),
    ],
)
def test_a_malformed_pattern_is_an_error_alone_and_a_warning_among_others(load, text, message):
    with pytest.raises(gradlower.RuleError, match=message):
        load(text)
    rules = load(TO_BUILTINS + text)
    (warning,) = rules.warnings
    assert message.split("error: ")[-1].replace("\\", "") in warning.message
    assert [rule.name for rule in rules] == ["Direct"]


@pytest.mark.parametrize(
    "text",
    [
        "def P : Pat<(TF_NegOp $x), (TF_AbsOp $x)>",
        "def P : Pat<(TF_NegOp $x, (TF_AbsOp $x)>; // def; {",
        'def P : Pat<(TF_NegOp $x), (TF_AbsOp "x)>;',
        "def\nP : Pat<(TF_NegOp %x), (TF_AbsOp $x)> { let a = 1; let b = 2; }",
        "foreach op = [TF_NegOp, TF_AbsOp] in def : Pat<(op x y)>;",
        "multiclass M<int n> { def : Pat<(TF_NegOp $x)) } defm : M<1>;",
        "multiclass M<int n> { def a; } defm : M<1, 2>;",
        "foreach op = [TF_NegOp TF_AbsOp] in def : Pat<(op $x), (op $x)>;",
        "multiclass M<int n { def a; foreach x = [1] in { def b; } }",
        "deftype Count = int;",
        "Def P : Pat<(TF_NegOp $x), (TF_AbsOp $x)>;",
        "if a b then { def : Pat<(TF_NegOp $x), (TF_AbsOp $x)>; }",
        "def a;;",
        "}",
        "def P : Pat<(TF_SubOp (either $x)), (TF_AbsOp $x)>;",
    ],
)
def test_the_patterns_after_a_malformed_one_load(load, text):
    rules = load(text + TO_BUILTINS)
    assert (len(rules.warnings), [(x.name, x.span.location.line > 1) for x in rules]) == (
        1,
        [("Direct", True)],
    )


DIRECTIVES = """
def Wide : NativeCodeCall<"RankedTensorType::get({}, $_builder.getF64Type())">;
def Either : Pat<(TF_SubOp (either (TF_ExpOp:$e 1DTensorOf<[F32]>:$x), (TF_NegOp $y))),
  (TF_AddV2Op (TF_CastOp (TF_CastOp $x, ConstBoolAttrFalse, (returnType (Wide)), (location $e)),
                         ConstBoolAttrFalse, (returnType $y)),
              (TF_ConstOp (GetScalarOfType<0x10> $y), (location "sixteen")))>;
foreach pair = [[TF_AbsOp, "TF_SquareOp"]] in def Cast : Pat<(!cast<Op>(pair[0]) TensorRankOf<[F32], [2]>:$x),
  (!cast<Op>(pair[1]) (TFL_CastOp (TFL_CastOp $x, (returnType "$_builder.getI32Type()")), (returnType $x)))>;
"""


@pytest.mark.parametrize(
    ("body", "shape", "expected"),
    [("Sub %e, %n", "2", 17.5), ("Sub %n, %e", "2", 17.5), ("Sub %n, %e", "2x1", -1.5 - np.exp(1.5)),
     ("Abs %n", "2x1", 1), ("Abs %n", "2", 1.5)],
)  # fmt: skip
def test_either_return_types_locations_and_ranks(load, body, shape, expected):
    rules, (name, operands), t = load(DIRECTIVES), body.split(" ", 1), f"tensor<{shape}xf32>"
    program = f"""func.func @f(%x: {t}) -> {t} {{
      %e = "tf.Exp"(%x) : ({t}) -> {t}
      %n = "tf.Neg"(%x) : ({t}) -> {t}
      %0 = "tf.{name}"({operands}) : ({", ".join([t] * operands.count("%"))}) -> {t}
      return %0 : {t}
    }}"""
    x = np.full(tuple(map(int, shape.split("x"))), 1.5, np.float32)
    assert rules.warnings == []
    assert_close(
        gradlower.run(gradlower.lower(program, rules=rules), [x]).values(), [np.full_like(x, expected)]
    )


def test_attributes_are_in_the_order_of_tensorflows_op_definitions():
    from tensorflow.python.framework import op_def_registry

    misplaced = {}
    for name, row in rows_of("tf").items():
        if (definition := op_def_registry.get(name[3:])) and name != "tf.Const":
            implied = {x.number_attr for x in (*definition.input_arg, *definition.output_arg)}
            theirs = [x.name for x in definition.attr if "type" not in x.type and x.name not in implied]
            if (ours := attribute_order(row)) != theirs[: len(ours)] and "func" not in str(definition.attr):
                misplaced[name] = " ".join(theirs)
    assert misplaced == {}
