"""For a runtime that runs only subgraph 0: one function that runs the signature which its first input picks.

Each signature gets an IF of its own, one after the other. Nested ones would copy every input once per level,
and keep the weights of `set_weights` and `get_weights` in memory during a training step.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.analysis.memory import bytes_of
from gradlower.backends.tflite.modes import Mode, record_modes
from gradlower.backends.tflite.passes.copies import give_each_output_its_own_tensor
from gradlower.backends.tflite.passes.legalizing import legalize_function
from gradlower.dialects import row_named
from gradlower.dialects.dtypes import I32, DType
from gradlower.dialects.functions import (
    EXPORTED_NAMES,
    LAST_MODE,
    functions_of,
    input_names,
    name_attributes,
    output_names,
    signature_key,
)
from gradlower.dialects.state import distinct
from gradlower.dialects.tensor import Tensor
from gradlower.passes.compilation import Compilation
from gradlower.passes.legality import check_legality
from gradlower.passes.state.weights_io import GET, SET
from gradlower.rules.builder import Builder


def dispatch_by_mode(compilation: Compilation) -> None:
    """Replaces several entries of builtins with one, whose first input picks the signature to run."""
    if len(compilation.entries) == 1:
        return
    module, entries = compilation.module, sorted(compilation.entries, key=_place)
    inputs: dict[tuple[str, Attribute], int] = {}  # Signatures share an input of one name and type.
    modes: list[Mode] = []
    for entry in entries:
        # TensorFlow's names vary by trace, and a mode with no outputs has no other place for its key.
        if signature_key(entry) not in functions_of(module):
            entry.sym_name = StringAttr(signature_key(entry))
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
            {"then_branch": entry.sym_name.data, "else_branch": _idle(compilation, entry).sym_name.data},
            [Tensor.of_type(type) for type in entry.function_type.outputs],
        )
        entry.sym_visibility = StringAttr("private")
        entry.attributes.pop(EXPORTED_NAMES, None)
    _finish(main, builder, [value for number in sorted(results) for value in results[number]], compilation)
    record_modes(main, modes)
    compilation.entries = [main]
    check_legality(compilation)


def _place(entry: FuncOp) -> tuple[int, str]:
    """Each kind of signature follows the older kinds, whose numbers firmware may hold."""
    key = signature_key(entry)
    if LAST_MODE in entry.attributes:
        return 2 if key == "finalize" else 3, key
    return 1 if key in (GET, SET) else 0, key


def _growth(entry: FuncOp) -> int:
    """Inputs are in memory from the start and outputs until the end, so large ones should be near those."""
    *_, returning = entry.body.ops
    return sum(map(bytes_of, returning.operands)) - sum(map(bytes_of, entry.args))


def _take_over_initializers(main: FuncOp, entries: Sequence[FuncOp]) -> None:
    """Every CALL_ONCE op remembers for itself whether it has run, so a second would reset the weights."""
    for entry in entries:
        for op in [op for op in entry.body.ops if op.name == "tfl.call_once"]:
            op.detach()
            if entry is entries[0]:
                main.body.block.add_op(op)


def _take_zeros(entry: FuncOp) -> list[DType]:
    """Adds a scalar argument for each element type of the results, for `_idle` to repeat.

    Of constants, the zeros would be folded and so take room in the file.
    """
    dtypes = list(dict.fromkeys(Tensor.of_type(type).dtype for type in entry.function_type.outputs))
    names = [*input_names(entry), *(f"zero_{dtype}" for dtype in dtypes)]
    for dtype in dtypes:
        entry.body.block.insert_arg(Tensor(dtype, ()).type, len(entry.args))
    entry.arg_attrs = name_attributes(distinct(names))
    entry.update_function_type()
    return dtypes


def _idle(compilation: Compilation, entry: FuncOp) -> FuncOp:
    """A function of the same type that gives zeros."""
    idle = _new_function(compilation.module, f"skip_{entry.sym_name.data}", list(entry.function_type.inputs))
    idle.sym_visibility = StringAttr("private")
    builder = Builder(Facts(), entry.location)
    zero = {builder.facts[argument].dtype: argument for argument in idle.args}  # The last of each type.
    outputs = map(Tensor.of_type, entry.function_type.outputs)
    zeros = [builder.op("tf.BroadcastTo", zero[x.dtype], list(x.dims)) for x in outputs]
    _finish(idle, builder, zeros, compilation)
    return idle


def _new_function(module: ModuleOp, name: str, inputs: list[Attribute]) -> FuncOp:
    function = FuncOp(distinct([*functions_of(module), name])[-1], (inputs, []))
    module.body.block.add_op(function)
    return function


def _finish(
    function: FuncOp, builder: Builder, results: Sequence[SSAValue], compilation: Compilation
) -> None:
    function.body.block.add_ops([*builder.ops, ReturnOp(*results)])
    legalize_function(compilation, function)
    give_each_output_its_own_tensor(function)
