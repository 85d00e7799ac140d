"""The mark of a builtin that goes into the output as it came. No rule matches it."""

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation

_MARK = "tfl.verbatim"


def keep_verbatim(op: Operation) -> None:
    op.attributes[_MARK] = UnitAttr()


def is_verbatim(op: Operation) -> bool:
    return _MARK in op.attributes
