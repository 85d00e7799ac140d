"""For a runtime that runs only subgraph 0: one function that runs the signature which its first input picks.

Each signature gets an IF of its own, one after the other. Nested ones would copy every input once per level,
and keep the weights of `set_weights` and `get_weights` in memory during a training step.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, SSAValue

from gradlower.dialects import row_named
from gradlower.dialects.dtypes import I32, DType
from gradlower.dialects.functions import (
    EXPORTED_NAMES,
    functions_of,
    input_names,
    name_attributes,
    output_names,
    signature_key,
)
from gradlower.dialects.state import CALL_ONCE, distinct
from gradlower.dialects.tensor import Tensor
from gradlower.errors import LoweringError
from gradlower.passes.legality import illegal_ops
from gradlower.passes.options import Options
from gradlower.passes.rewriting import fallback_rules, legalize_function
from gradlower.passes.state.weights_io import GET, SET
from gradlower.passes.traps import give_each_output_its_own_tensor
from gradlower.rules.builder import Builder
from gradlower.rules.facts import Facts
from gradlower.targets.memory import bytes_of
from gradlower.targets.modes import Mode

# On a function: its mode follows all others, whose numbers so do not depend on it.
LAST_MODE = "gradlower.last_mode"


def dispatch_by_mode(
    module: ModuleOp, entries: Sequence[FuncOp], options: Options
) -> tuple[list[FuncOp], list[Mode]]:
    """Replaces legalized entries with one. A mode's number is its place in the list."""
    entries = sorted(entries, key=_place)
    inputs: dict[tuple[str, Attribute], int] = {}  # Signatures share an input of one name and type.
    modes: list[Mode] = []
    for entry in entries:
        ports = zip(input_names(entry), entry.function_type.inputs, strict=True)
        taken = {port[0]: inputs.setdefault(port, 1 + len(inputs)) for port in ports}
        first = sum(len(mode.outputs) for mode in modes)
        given = {name: first + index for index, name in enumerate(output_names(entry))}
        modes.append(Mode(signature_key(entry), taken, given))

    main = _new_function(module, "main", [Tensor(I32, (1,)).type, *(type for _, type in inputs)])
    main.arg_attrs = name_attributes(distinct(["mode", *(name for name, _ in inputs)]))
    main.res_attrs = name_attributes([f"{mode.key}/{name}" for mode in modes for name in mode.outputs])
    _take_over_initializers(main, entries)
    builder, results = Builder(Facts(), entries[0].location), dict[int, Sequence[SSAValue]]()
    for number, entry in sorted(enumerate(entries), key=lambda numbered: _growth(numbered[1])):
        is_picked = builder.op("tf.Reshape", builder.op("tf.Equal", main.args[0], number), [])
        zeros = [builder.value(0, dtype) for dtype in _take_zeros(entry)]
        results[number] = builder.emit(
            row_named("tf.If"),
            [is_picked, *(main.args[index] for index in modes[number].inputs.values()), *zeros],
            {"then_branch": entry.sym_name.data, "else_branch": _idle(module, entry, options).sym_name.data},
            [Tensor.of_type(type) for type in entry.function_type.outputs],
        )
        entry.sym_visibility = StringAttr("private")
        entry.attributes.pop(EXPORTED_NAMES, None)
    _finish(main, builder, [value for number in sorted(results) for value in results[number]], options)
    return [main], modes


def _place(entry: FuncOp) -> tuple[bool, bool, str]:
    return LAST_MODE in entry.attributes, signature_key(entry) in (GET, SET), signature_key(entry)


def _growth(entry: FuncOp) -> int:
    """Inputs are in memory from the start and outputs until the end, so large ones should be near those."""
    *_, returning = entry.body.ops
    return sum(map(bytes_of, returning.operands)) - sum(map(bytes_of, entry.args))


def _take_over_initializers(main: FuncOp, entries: Sequence[FuncOp]) -> None:
    """Every CALL_ONCE op remembers for itself whether it has run, so a second would reset the weights."""
    for entry in entries:
        for op in [op for op in entry.body.ops if op.name == CALL_ONCE]:
            op.detach()
            if entry is entries[0]:
                main.body.block.add_op(op)


def _take_zeros(entry: FuncOp) -> list[DType]:
    """Adds a scalar argument for each element type of the results, for `_idle` to repeat.

    LiteRT, where `--verify` runs the file, corrupts its heap on a branch whose result is made of constants.
    """
    dtypes = list(dict.fromkeys(Tensor.of_type(type).dtype for type in entry.function_type.outputs))
    names = [*input_names(entry), *(f"zero_{dtype}" for dtype in dtypes)]
    for dtype in dtypes:
        entry.body.block.insert_arg(Tensor(dtype, ()).type, len(entry.args))
    entry.arg_attrs = name_attributes(distinct(names))
    entry.update_function_type()
    return dtypes


def _idle(module: ModuleOp, entry: FuncOp, options: Options) -> FuncOp:
    """A function of the same type that gives zeros."""
    idle = _new_function(module, f"skip_{entry.sym_name.data}", list(entry.function_type.inputs))
    idle.sym_visibility = StringAttr("private")
    builder = Builder(Facts(), entry.location)
    zero = {builder.facts[argument].dtype: argument for argument in idle.args}  # The last of each type.
    outputs = map(Tensor.of_type, entry.function_type.outputs)
    _finish(
        idle, builder, [builder.op("tf.BroadcastTo", zero[x.dtype], list(x.dims)) for x in outputs], options
    )
    return idle


def _new_function(module: ModuleOp, name: str, inputs: list[Attribute]) -> FuncOp:
    function = FuncOp(distinct([*functions_of(module), name])[-1], (inputs, []))
    module.body.block.add_op(function)
    return function


def _finish(function: FuncOp, builder: Builder, results: Sequence[SSAValue], options: Options) -> None:
    function.body.block.add_ops([*builder.ops, ReturnOp(*results)])
    facts = legalize_function(function, options, fallback_rules())
    if faults := list(illegal_ops(function, options, facts)):
        raise LoweringError(*faults)
    give_each_output_its_own_tensor(function)
