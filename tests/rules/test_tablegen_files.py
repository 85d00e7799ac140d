"""Which text of a .td file counts: conditionals, includes, and definitions of built-in names."""

import re
from pathlib import Path

import pytest

import gradlower

SQUARE = """func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.Square"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(text, others=(), name="rules/main.td"):
    """`@A` stands for a pattern called A."""
    for path, content in {name: text, **dict(others)}.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        content = re.sub(r"@(\w+)", r"def \1 : Pat<(TF_SquareOp $x), (TF_MulOp $x, $x)>;", content)
        Path(path).write_bytes(content.encode())
    return gradlower.load_rules(name)


def names(rules):
    return "".join(rule.name for rule in rules)


@pytest.mark.parametrize(
    ("text", "enabled"),
    [
        ("#ifdef X\n@A\n#else\n@B\n#endif\n@C", "BC"),
        ("#define X\n#ifdef X\n@A\n#else\n@B\n#endif", "A"),
        ("#ifndef X\n#define X\n@A\n#endif\n#ifndef X\n@B\n#endif", "A"),
        ("#ifdef X\n#ifdef Y\n@A\n#else\n@B\n#endif\n#else\n@C\n#endif", "C"),
        ("#ifdef X\n#define Y\n#endif\n#ifdef Y\n@A\n#endif", ""),
        ('#ifdef X\nit\'s " not [{ TableGen\ninclude "absent.td"\n#endif\n@A', "A"),
        ("\ufeff  #ifdef X // why\r\n@A\r\n/* so */\t#else /* not X */\r\n@B\r\n#endif // X", "B"),
        ("/*\n#define X\n*/\n// #define X\ndefvar c = [{\n#define X\n}];\n#ifndef X\n@A\n#endif", "A"),
        ("#ifdef X\n/*\n#else\n*/\n@A\n#endif\n@B", "B"),
        ("def A : Pat<(TF_SquareOp $x),\n#ifdef X\n(Odd $x)\n#else\n(TF_MulOp $x, $x)\n#endif\n>;", "A"),
    ],
)
def test_only_enabled_patterns_exist(text, enabled):
    rules = load(text)
    assert (names(rules), rules.warnings) == (enabled, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@A\n#ifndef X\n@B", "main.td:2:1: error: '#ifndef X' has no #endif"),
        ("#endif", "has no #ifdef"),
        ("#ifdef X\n#else\n#else\n#endif", "3:1: error: '#ifdef X' already has an #else"),
        ("#ifdef\n#endif", "takes one name"),
        ("#ifdef X || Y\n#endif", "takes one name"),
        ("#ifdef X\n#else if Y\n#endif", "takes nothing"),
        ("#if 0\n@A\n#endif", "error"),
        ('include "main.td"', "includes itself without end"),
        ('#define X\ninclude "../rules/main.td"', "includes itself without end"),
    ],
)
def test_wrong_directives(text, message):
    with pytest.raises(gradlower.RuleError, match=message):
        load(text)


def test_included_files_give_patterns_classes_variables_and_macros():
    others = {
        "rules/lib/a.td": '#ifndef A\n#define A\ninclude "b.td"\n@A\ndefvar Op = TF_SquareOp;\n#endif',
        "rules/lib/b.td": 'include "lib/a.td"\nclass Twice<Op O> : Pat<(O $x), (TF_MulOp $x, $x)>;\n@B',
    }
    rules = load('include "lib/a.td"\ninclude "lib/a.td"\n#ifdef A\ndef C : Twice<Op>;\n#endif', others)
    assert [(rule.name, str(rule.span.location)) for rule in rules] == [
        ("B", "rules/lib/b.td:3:5"),
        ("A", "rules/lib/a.td:4:5"),
        ("C", "rules/main.td:4:5"),
    ]
    assert rules.warnings == []


def test_a_fault_in_an_included_file_is_shown_there():
    with pytest.raises(gradlower.RuleError, match=r"rules/a.td:2:38: error: '\$y' is not bound"):
        load('include "a.td"', {"rules/a.td": "\ndef P : Pat<(TF_NegOp $x), (TF_AbsOp $y)>;"})


@pytest.mark.parametrize("name", ["mine.td", "mlir/mine.td", "tensorflow/compiler/mlir/lite/my_patterns.td"])
def test_a_missing_file_gets_a_warning(name):
    rules = load(f'@A\ninclude "{name}"')
    (warning,) = rules.warnings
    assert f"main.td:2:1: warning: cannot find '{name}'" in str(warning)
    assert names(rules) == "A"


@pytest.mark.parametrize(
    ("text", "found"),
    [("@B", "B"), ("// The TensorFlow Authors\n@B", "B"), ("// The TensorFlow Authors\nlet x = 1 in", "")],
)
def test_a_file_named_like_a_header_is_read_unless_it_is_one(text, found):
    assert names(load('include "tensorflow/my_ops.td"', {"rules/tensorflow/my_ops.td": text})) == found


def test_no_output_replaces_an_included_file():
    rules = load('include "a.inc"', {"a.inc": "@A"})
    with pytest.raises(gradlower.InputError, match="would overwrite a rule file"):
        gradlower.compile(SQUARE, "a.inc", rules=rules)


def test_a_suffix_in_capitals():
    assert names(load("@A", name="MINE.TD")) == "A"


USES_BUILTIN_NAMES = """
def P : Pat<(TF_SquareOp F32Tensor:$x), (TF_PowOp $x, (TF_ConstOp (GetScalarOfType<2> $x))),
  [(HasOneUse $x)]>;
def Q : Pat<(TF_NegOp $x), (TF_MulOp $x, (TF_ConstOp (GetScalarOfType<-1> $x))), [(HasOneUse $x)]>;
"""


@pytest.mark.parametrize(
    "definition",
    [
        'class GetScalarOfType<int n> : NativeCodeCall<"GetScalarOfType(getElementTypeOrSelf($0), 7)">;',
        'def HasOneUse : Constraint<CPred<"!$0.hasOneUse()">>;',
        'def F32Tensor : Type<CPred<"IsSmall($_self)">>;',
        'def TF_PowOp : TF_Op<"Mine">;',
        'def TF_ConstOp : TF_Op<"Mine">;',
    ],
)
def test_a_definition_that_gives_way_to_the_builtin_one_gets_a_warning(definition):
    rules, name = load(definition + USES_BUILTIN_NAMES), re.findall(r"\w+", definition)[1]
    (warning,) = rules.warnings
    assert re.search(f"main.td:1:.: warning: ignoring this definition of '{name}'", str(warning))
    assert names(rules) == "PQ"


@pytest.mark.parametrize(
    ("definition", "fires"),
    [
        ('def HasOneUse : Constraint<CPred<"$0.hasOneUse()">>;', True),
        ("def HasOneUse : Constraint<HasRank<3>>;", False),
        ("def F32Tensor : TensorOf<[F64]>;", False),
    ],
)
def test_a_definition_that_can_be_read_counts(definition, fires):
    rules = load(definition + USES_BUILTIN_NAMES)
    assert rules.warnings == []
    assert ("tf.Pow" in gradlower.to_text(gradlower.lower(SQUARE, rules=rules))) == fires
