"""Gives a program's ops the rows that rule files have for them. A reader knows only the built-in tables."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.ir import Attribute, Operation, TypeAttribute
from xdsl.irdl import IRDLOperation
from xdsl.utils.exceptions import VerifyException

from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp, is_discardable, op_class, op_name
from gradlower.dialects.table import Row
from gradlower.errors import Diagnostic, InputError, note, suggest
from gradlower.rules.irdl import to_native
from gradlower.rules.library import Rules


def adopt(root: Operation, rules: Rules) -> None:
    """Turns each op that `rules` know into a `TableOp`, in place, and verifies it."""
    if not (rows := rules.ops):
        return
    for op in root.walk():
        if (row := rows.get(op_name(op))) and getattr(op, "row", None) is not row:
            _adopt(op, row)


@contextmanager
def adopted(root: Operation, rules: Rules) -> Iterator[None]:
    """Adopts for a while: afterwards, the ops of xDSL dialects have their own classes again."""
    classes = {name: row.native for name, row in rules.ops.items() if row.native}
    # A formula may be for an op of the program's own dialect, which the rules were never told of.
    classes |= {
        op.name: type(op) for op in (root.walk() if rules.ops else ()) if isinstance(op, IRDLOperation)
    }
    try:
        adopt(root, rules)
        yield
    finally:
        for op in root.walk() if classes else ():
            if isinstance(op, TableOp) and op.name in classes:
                to_native(op, classes[op.name])


def how_to_declare(op: Operation) -> Diagnostic:
    """The way out for an op that nothing knows."""
    return note(
        f"give its formula as `op {op_name(op)}(...) = ...` in a rule file, and pass that with --patterns"
    )


def _adopt(op: Operation, row: Row) -> None:
    origin = [note("the op is declared here", row.formula().rules[0].span.location)] if row.formula else []
    if op.regions or op.successors:
        raise InputError(at_op(op, f"'{row.name}' takes no regions", origin))
    op.attributes.pop("op_name__", None)
    op.__class__ = op_class(row)
    assert isinstance(op, TableOp)
    op.__post_init__()
    op._decoded = None
    # The formula would ignore such an attribute, which may well change what the op means.
    for name in op.attributes if row.formula else ():
        is_setting = is_discardable(op, name) or _is_new_type(op, op.attributes[name])
        if is_setting and name.isidentifier() and name[0] != "_" and name != "device":
            message = f"'{row.name}' has no attribute '{name}'{suggest(name, row.attributes)}"
            advice = note(
                f"declare it with a default or, if it changes no result, name it '{row.dialect}.{name}'"
            )
            raise InputError(at_op(op, message, [*origin, advice]))
    try:
        op.verify_()
    except VerifyException as error:
        raise InputError(at_op(op, str(error), origin)) from None


def _is_new_type(op: Operation, attribute: Attribute) -> bool:
    """Whether an attribute is a type that does not just restate an operand's or a result's elements."""
    elements = (getattr(x, "element_type", x) for x in (*op.operand_types, *op.result_types))
    return isinstance(attribute, TypeAttribute) and attribute not in elements
