"""The mark of a back end's op that goes into the output as it came. No rule matches it."""

from xdsl.dialects.builtin import UnitAttr

from gradlower.dialects.operation import TableOp


def keep_verbatim(op: TableOp) -> None:
    op.attributes[f"{op.row.dialect}.verbatim"] = UnitAttr()


def is_verbatim(op: TableOp) -> bool:
    return bool(op.attributes) and f"{op.row.dialect}.verbatim" in op.attributes
