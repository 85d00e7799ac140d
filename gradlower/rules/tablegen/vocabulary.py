"""The names that the included files of MLIR and TensorFlow define: ops, element types and attributes."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from gradlower.dialects import dialect_module, rows_of
from gradlower.dialects.dtypes import DTYPES, DType
from gradlower.dialects.table import Row, ValueSpec
from gradlower.errors import Source
from gradlower.rules import model
from gradlower.rules.library import builtin_function, raising_rules
from gradlower.rules.parser import parse_rules

CONSTANT_OPS = ("TF_ConstOp", "TFL_ConstOp", "Arith_ConstantOp", "ConstantOp", "ConstantLikeMatcher")
ATTRIBUTE_VALUES = {
    "ConstBoolAttrTrue": True,
    "ConstBoolAttrFalse": False,
    "TFL_AF_None": "NONE",
    "TFL_AF_Relu": "RELU",
    "TFL_AF_Relu1": "RELU_N1_TO_1",
    "TFL_AF_Relu6": "RELU6",
    "TFL_AF_Tanh": "TANH",
    "TFL_PAD_Same": "SAME",
    "TFL_PAD_Valid": "VALID",
}
_BUILTIN_NAMES = {"Relu1": "ReluN1To1"}  # Where the class is not named after its builtin.
# Constraints that the op's own row already enforces.
ALWAYS_TRUE = re.compile(
    r"Any(Type|Tensor|Attr)|TF_Tensor|(Dense)?ElementsAttr|(Bool|Str|[FI]\d+)?(Array)?Attr"
)

_SIGNED, _UNSIGNED, _FLOAT, _COMPLEX = "i8 i16 i32 i64", "u8 u16 u32 u64", "f16 bf16 f32 f64", "c64 c128"
_ELEMENT_CLASSES = {
    **{name.upper(): name for name in f"{_SIGNED} {_FLOAT}".split()},
    **{f"Int{width}": f"i{width}" for width in (8, 16, 32, 64)},
    **{f"{prefix}{width}": f"u{width}" for prefix in ("UI", "Uint") for width in (8, 16, 32, 64)},
    **{f"Float{width}": f"f{width}" for width in (16, 32, 64)},
    **{"Bfloat16": "bf16", "Complex64": "c64", "Complex128": "c128", "I1": "bool", "Bool": "bool"},
    **{"Float": _FLOAT, "Fp": _FLOAT, "Complex": _COMPLEX, "FpOrComplex": f"{_FLOAT} {_COMPLEX}"},
    **{"SInt": _SIGNED, "UInt": _UNSIGNED, "Int": f"{_SIGNED} {_UNSIGNED}", "I32OrI64": "i32 i64"},
    **{"SignlessInteger": f"bool {_SIGNED}", "Integer": f"bool {_SIGNED} {_UNSIGNED}"},
    **{
        "SintOrFp": f"{_SIGNED} {_FLOAT}",
        "IntOrFp": f"{_SIGNED} {_UNSIGNED} {_FLOAT}",
        "F32OrF64": "f32 f64",
    },
    "Number": f"{_SIGNED} {_UNSIGNED} {_FLOAT} {_COMPLEX}",
}

# A pattern gives attributes by position. These ops list them otherwise than their rows do, or with hints.
_ATTRIBUTE_ORDERS = {
    "tf.Equal tf.NotEqual": "incompatible_shape_error",
    "tf.MatMul": "transpose_a transpose_b grad_a grad_b",
    "tf.BatchMatMul tf.BatchMatMulV2 tf.BatchMatMulV3": "adj_x adj_y grad_x grad_y",
    "tf.Conv2D tf.Conv2DBackpropInput tf.Conv2DBackpropFilter tf.Conv2DBackpropInputV2 "
    "tf.Conv2DBackpropFilterV2": ("strides use_cudnn_on_gpu padding explicit_paddings data_format dilations"),
    "tf.Conv3D tf.Conv3DBackpropInputV2 tf.Conv3DBackpropFilterV2": "strides padding data_format dilations",
    "tf.DepthwiseConv2dNative tf.DepthwiseConv2dNativeBackpropInput tf.DepthwiseConv2dNativeBackpropFilter": (
        "strides padding explicit_paddings data_format dilations"
    ),
    "tf.MaxPool tf.MaxPoolGrad": "ksize strides padding explicit_paddings data_format",
    "tf.FusedBatchNorm tf.FusedBatchNormV2 tf.FusedBatchNormV3": (
        "epsilon exponential_avg_factor data_format is_training"
    ),
    "tf.Gather": "validate_indices",
    "tf.ResourceGather": "batch_dims validate_indices",
    "tf.AssignVariableOp": "validate_shape",
    "tf.CTCLoss": "preprocess_collapse_repeated ctc_merge_repeated ignore_longer_outputs_than_inputs",
    "tf.OptionalFromValue tf.OptionalGetValue": "",
}


@cache
def helper_functions() -> dict[str, model.Function]:
    source = Source.decode(
        files(__package__).joinpath("helpers.rules").read_bytes(), "tablegen/helpers.rules"
    )
    return parse_rules(model.Span(source, 0, len(source.text)), builtin_function).functions


def element_types(name: str) -> list[DType]:
    """The element types that a constraint such as `F32`, `AnyFloat` or `TF_IntTensor` allows."""
    core = re.sub(r"^(TFL?_|Any|Ranked)|(Tensor|(Vector)?ElementsAttr)$", "", name)
    return [DTYPES[dtype] for dtype in _ELEMENT_CLASSES.get(core, "").split()]


def row_of(name: str) -> Row | None:
    """The op that `TF_AddV2Op` or `TFL_MaxPool2DOp` stands for. A builtin counts if it has a meaning."""
    if not (found := re.fullmatch(r"(TFL?)_(\w+)Op", name)):
        return None
    if found[1] == "TF":
        return rows_of("tf").get(f"tf.{found[2]}")
    wanted = f"{found[1]}.{_BUILTIN_NAMES.get(found[2], found[2])}".lower()
    rows = (row for row in rows_of(found[1].lower()).values() if row.name.replace("_", "") == wanted)
    return next((row for row in rows if raising_rules().for_op(row)), None)


def declared_row(name: str, declared: Mapping[str, Row]) -> Row | None:
    """The declared op that a class such as `NPU_MulAddOp` stands for: `npu.mul_add` or `npu.MulAdd`."""
    wanted = name.replace("_", "").lower()
    rows = [row for row in declared.values() if re.sub(r"[._]", "", row.name).lower() + "op" == wanted]
    return rows[0] if len(rows) == 1 else None


def suggestion(name: str, defined: Sequence[str]) -> str:
    """The tail of a message about an unknown name. Most are not misspelt, so the match must be close."""
    prefix, core, suffix = "", name, ""
    known = [*defined, *helper_functions(), *ATTRIBUTE_VALUES, *CONSTANT_OPS]
    if found := re.fullmatch(r"(TFL?_)([A-Za-z0-9]+?)(Op)?", name):
        prefix, core, suffix = found[1], found[2], "Op"
        ops = (x.partition(".")[2] for x in rows_of(prefix[:-1].lower()))
        known = [x if prefix == "TF_" else x.title().replace("_", "") for x in ops]
    if core in known and name == prefix + core + suffix:  # It is spelt right, but has no meaning here.
        return ""
    spellings = {x.lower(): x for x in known}
    nearest = difflib.get_close_matches(core.lower(), spellings, n=1, cutoff=0.65 if len(core) < 5 else 0.75)
    return f"; did you mean '{prefix}{spellings[nearest[0]]}{suffix}'?" if nearest else ""


def typed_twin(name: str) -> str:
    """The op to build where `returnType` gives the element type, for which this one has no attribute."""
    return {"TFL_CastOp": "TF_CastOp"}.get(name, name)


def attribute_order(row: Row) -> list[str]:
    orders = _ATTRIBUTE_ORDERS if row.is_tf else dialect_module(row.dialect).ATTRIBUTE_ORDERS
    listed = (order.split() for names, order in orders.items() if row.name in names.split())
    locking = ["use_locking"] * row.name.startswith(
        ("tf.ResourceApply", "tf.ResourceSparse", "tf.ResourceScatterNd")
    )
    return next(listed, [*locking, *(name for name, spec in row.attributes.items() if not spec.derived)])


def declared_operands(row: Row) -> tuple[ValueSpec, ...]:
    """A builtin's row does not describe its operands, but the rules that raise it do."""
    if row.is_tf:
        return row.operands
    rule = max(raising_rules().for_op(row), key=lambda rule: (_named_operands(rule), rule.is_pair))
    twin: Any = getattr(rule.replacement[0], "callee", None)
    operands = rule.pattern.operands
    if rule.is_pair and len(twin.operands) == len(operands):
        return tuple(twin.operands)
    # A run after other operands is one optional operand, such as a bias.
    return (ValueSpec("", "any", repeats=not _named_operands(rule)),) * len(operands)


def result_count(row: Row) -> int:
    return max([len(row.results), *(len(rule.results) for rule in raising_rules().for_op(row))])


def _named_operands(rule: model.Rule) -> int:
    return sum(not isinstance(operand, model.BindRun) for operand in rule.pattern.operands)
