"""A module's functions: which ones are entry points, and the names of their inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp
from gradlower.dialects.table import Row
from gradlower.dialects.tensor import Tensor
from gradlower.errors import InputError, LoweringError, suggest

# TensorFlow's own spellings for a signature's key and for the name of an input or output.
EXPORTED_NAMES = "tf_saved_model.exported_names"
INDEX_PATH = "tf_saved_model.index_path"
# On an argument: the program reshapes this input itself, so any shape may be right.
SHAPE_LIKE_ANY = "gradlower.shape_like_any"
# On a function: the positions of the arguments that must have one leading size.
SAME_ROWS = "gradlower.same_rows"
# On a function: where signatures are numbered, it follows all the others, whose numbers so stay.
LAST_MODE = "gradlower.last_mode"


def functions_of(module: ModuleOp) -> dict[str, FuncOp]:
    return {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp) and not op.is_declaration}


def callees(op: Operation) -> Sequence[str]:
    """The functions that `op` runs."""
    if not isinstance(op, TableOp):
        return [op.properties["callee"].root_reference.data] if op.name == "func.call" else ()  # type: ignore[attr-defined]
    if _is_case(op.row):
        return [branch.root_reference.data for branch in op.attrs["branches"]]
    return [op.attrs[name] for name in op.row.function_attributes]


def callee_attributes(row: Row, names: Sequence[str]) -> dict[str, Any]:
    """The attributes that give an op these `callees`."""
    if _is_case(row):
        return {"branches": ArrayAttr(map(SymbolRefAttr, names))}
    return dict(zip(row.function_attributes, names, strict=True))


def _is_case(row: Row) -> bool:
    return "control" in row.families and "branches" in row.attributes


def reachable(module: ModuleOp, entries: Sequence[FuncOp]) -> list[FuncOp]:
    """The entries, then every function that they run, in order of first mention."""
    functions = functions_of(module)
    found = dict.fromkeys(entries)
    pending = list(entries)
    for function in pending:
        ops = (op for block in function.body.blocks for op in block.ops)
        nested = (x for op in ops for x in (op.walk() if op.regions else [op]))  # `walk` is slow.
        for name in (name for op in nested for name in callees(op)):
            if (callee := functions.get(name)) and callee not in found:
                found[callee] = None
                pending.append(callee)
    return pending


def _text(attribute: Attribute | None) -> str:
    """A name, or the parts of a path to one."""
    if isinstance(attribute, ArrayAttr):
        return "/".join(filter(None, map(_text, attribute.data)))
    return attribute.data if isinstance(attribute, StringAttr) else ""


def is_public(function: FuncOp) -> bool:
    return _text(function.sym_visibility) in ("", "public")


def signature_key(function: FuncOp) -> str:
    exported = function.attributes.get(EXPORTED_NAMES)
    return (
        _text(exported.data[0])
        if isinstance(exported, ArrayAttr) and exported.data
        else function.sym_name.data
    )


def entry_points(module: ModuleOp, signature: str | None = None) -> list[FuncOp]:
    """The function that `signature` names, else the exported ones, else the one public function."""
    public = [function for function in functions_of(module).values() if is_public(function)]
    if signature is not None:
        named = {**functions_of(module), **{signature_key(function): function for function in public}}
        if signature not in named:
            listed = ", ".join(map(signature_key, public))
            raise InputError(
                f"there is no signature '{signature}' (only {listed}){suggest(signature, named)}"
            )
        return [named[signature]]
    if not public:
        raise InputError(at_op(module, "the program has no public function"))
    return [function for function in public if EXPORTED_NAMES in function.attributes] or [_only(public)]


def entry_point(module: ModuleOp, signature: str | None = None) -> FuncOp:
    return _only(entry_points(module, signature))


def only_block(function: FuncOp) -> Block:
    if len(function.body.blocks) != 1:
        raise LoweringError(at_op(function, "a function must be one block; use tf.If and tf.While to branch"))
    return function.body.block


def terminator(function: FuncOp) -> Operation:
    assert function.body.block.last_op
    return function.body.block.last_op


def returned(function: FuncOp) -> Sequence[SSAValue]:
    return terminator(function).operands


def _only(functions: Sequence[FuncOp]) -> FuncOp:
    if len(functions) > 1:
        listed = ", ".join(map(signature_key, functions))
        raise InputError(
            at_op(functions[1], f"there are several entry points ({listed}); pick one with --signature")
        )
    return functions[0]


def _names(count: int, attributes: ArrayAttr[DictionaryAttr] | None, fallback: Sequence[str]) -> list[str]:
    """Distinct names: the ones that the attributes give, else those of `fallback`."""
    names: dict[str, None] = {}
    for index in range(count):
        given = attributes.data[index].data if attributes else {}
        name = _text(given.get(INDEX_PATH)) or _text(given.get("tf._user_specified_name")) or fallback[index]
        while name in names:
            name = f"{name}_{index}"
        names[name] = None
    return list(names)


def input_names(function: FuncOp) -> list[str]:
    fallback = [argument.name_hint or f"arg{argument.index}" for argument in function.args]
    return _names(len(fallback), function.arg_attrs, fallback)


def output_names(function: FuncOp) -> list[str]:
    count = len(function.function_type.outputs)
    return _names(count, function.res_attrs, [f"output_{index}" for index in range(count)])


class Interface(NamedTuple):
    """What a signature's types do not say. Inputs go by position."""

    same_rows: Sequence[int] = ()
    any_shape: Sequence[int] = ()
    is_last: bool = False

    @staticmethod
    def of(entry: FuncOp) -> Interface:
        listed = entry.attributes.get(SAME_ROWS)
        same_rows = [x.value.data for x in listed] if isinstance(listed, ArrayAttr) else []
        any_shape = [index for index, own in enumerate(entry.arg_attrs or ()) if SHAPE_LIKE_ANY in own.data]
        return Interface(same_rows, any_shape, LAST_MODE in entry.attributes)

    def mark(self, entry: FuncOp) -> None:
        if self.same_rows:
            entry.attributes[SAME_ROWS] = ArrayAttr(
                [IntegerAttr(entry.args[x].index, 64) for x in self.same_rows]
            )
        if self.is_last:
            entry.attributes[LAST_MODE] = UnitAttr()
        if self.any_shape:
            entry.arg_attrs = ArrayAttr(
                DictionaryAttr({**own.data, SHAPE_LIKE_ANY: UnitAttr()}) if index in self.any_shape else own
                for index, own in enumerate(entry.arg_attrs or ())
            )


def inputs_of_same_rows(entry: FuncOp) -> list[SSAValue]:
    positions = Interface.of(entry).same_rows
    return [argument for argument in entry.args if argument.index in positions]


def inputs_of_any_shape(entry: FuncOp) -> list[SSAValue]:
    """Where all the sizes are fixed, the program's reshape may have been dropped, so those do not count."""
    return [
        x for at in Interface.of(entry).any_shape if not Tensor.of_type((x := entry.args[at]).type).is_static
    ]


def name_attributes(names: Sequence[str]) -> ArrayAttr[DictionaryAttr]:
    """The `arg_attrs` or `res_attrs` that give these names."""
    return ArrayAttr([DictionaryAttr({INDEX_PATH: ArrayAttr([StringAttr(name)])}) for name in names])
