"""The module that `trainable` compiles: `train`, `infer` and `evaluate` round one set of variables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from gradlower.backends.tflite.passes.quantised import located_copy
from gradlower.backends.tflite.schema.quantization import reals_of
from gradlower.backends.tflite.schema.records import TENSOR_NAME
from gradlower.dialects.functions import (
    EXPORTED_NAMES,
    callees,
    functions_of,
    input_names,
    name_attributes,
    output_names,
    reachable,
    returned,
    terminator,
)
from gradlower.dialects.locations import at_op, location_of
from gradlower.dialects.operation import in_family, op_name
from gradlower.dialects.sizes import Size
from gradlower.dialects.state import assignment, call_once, distinct, new_function
from gradlower.dialects.tensor import Tensor
from gradlower.errors import Diagnostic, InputError, LoweringError, note
from gradlower.passes.batch_size import BatchSizes
from gradlower.passes.compilation import Compilation, Options
from gradlower.passes.raising import raise_ops
from gradlower.rules.driver import drop_dead_ops
from gradlower.training.classes import give_classes
from gradlower.training.formulas import Formulas
from gradlower.training.forward import Variables, make_variable
from gradlower.training.heads import head_of
from gradlower.training.layers import Layer, Weight
from gradlower.training.recipe import Recipe
from gradlower.training.rows import give_rows
from gradlower.training.source import Source, ops_behind
from gradlower.training.step import Batch, Update, gradients

# As in Keras, a depthwise filter gets no adapters: they would be about half as large as it is.
_ADAPTABLE = ("dense", "convolution", "transposed", "embedding")


def make_trainable(
    source: Source, recipe: Recipe, options: Options, sizes: BatchSizes, evaluate: bool, sample_weights: bool
) -> list[str]:
    """Replaces the source's signatures in its module, and gives the notices for the user."""
    module, entry = source.module, source.entry
    head, formulas = head_of(entry, recipe.head), Formulas(options.rules, options.settings)
    behind = ops_behind([returned(entry)[head]])
    layers = [layer for layer in source.layers if behind.intersection(map(source.loops.outer, layer.ops))]
    notices = list(_hidden_weights(source, behind)) if recipe.layers in ("all", ["all"]) else []
    if not layers:
        message = "the model has no layer with weights ahead of its output, so nothing can learn"
        raise InputError(at_op(entry, message, map(note, notices)))
    whole, adapted = _chosen(layers, recipe)
    if recipe.classes:
        give_classes(source, layers[-1], int(recipe.classes))
    detours = _detours(source.loops.ops, layers)
    inputs, outputs = _names("x", input_names(entry)), _names("output", output_names(entry))
    entry.arg_attrs, entry.res_attrs = name_attributes(inputs), None
    variables = make_variable(source, whole, adapted, int(recipe.lora or 0))
    for op in module.walk():
        op.attributes.pop(TENSOR_NAME, None)

    keys = ["train", *["evaluate"] * evaluate, "infer"]
    forwards = {key: _at_batch_size(source, sizes.of(key), len(outputs)) for key in keys}
    infer = forwards.pop("infer")
    terminator(infer).operands = returned(infer)[: len(outputs)]
    infer.res_attrs = name_attributes(outputs)
    needed = reachable(module, [infer, *forwards.values()])
    for function in set(functions_of(module).values()) - set(needed):
        module.body.block.erase_op(function)
    for key, function in forwards.items():
        _add(source, function, f"{key}_forward")
    # `compile` keeps the builtins that are faster than their parts. Without any, it is quicker on `tf` ops.
    if not any(in_family(op, "fused") for op in infer.body.ops):
        _add(source, infer, "infer")
    raise_ops(module, options)

    batches = {key: Batch(x, head, formulas, recipe, sample_weights) for key, x in forwards.items()}
    try:
        found = gradients(batches["train"], module, list(variables.trained), options)
    except LoweringError as error:
        raise LoweringError(*(_with_detour(fault, detours) for fault in error.diagnostics)) from None
    update = Update(batches["train"].draft, formulas, recipe, variables)
    for name, (weight, gradient) in found.items():
        update.apply(name, weight, gradient)
    if tracked := batches["train"].results[len(outputs) :]:
        update.widen_ranges(tracked)
    entries = {"train": batches["train"].finished({"loss": batches["train"].loss}), "infer": infer}
    if evaluate:
        entries["evaluate"] = batches["evaluate"].evaluate()
    _export(source, entries, variables)
    Compilation(module, list(entries.values()), options).drop_unreachable_functions()
    return notices


def _chosen(layers: Sequence[Layer], recipe: Recipe) -> tuple[list[Weight], list[Layer]]:
    """The weights that train as they are, and the layers that get adapters."""
    chosen, fresh = recipe.chosen_weights(layers), layers[-1].weights if recipe.classes else []
    if not recipe.lora:
        return [x for layer in layers for x in layer.weights if x in chosen or x in fresh], []
    kept = [x for x in layers if x.kernel in chosen and x.kernel not in fresh]
    if not (adapted := [x for x in kept if x.kind in _ADAPTABLE and x.kernel.stored.ndim > 1]):
        kinds = f"{', '.join(_ADAPTABLE[:-1])} or {_ADAPTABLE[-1]}"
        others = " other than the last, which --classes replaces" * bool(fresh)
        raise InputError(f"--lora has nothing to adapt: --layers must choose a {kinds} layer{others}")
    return fresh, adapted


def _names(stem: str, given: Sequence[str]) -> list[str]:
    """As for a Keras model."""
    return [stem] if len(given) == 1 else [f"{stem}_{name}" for name in given]


def _hidden_weights(source: Source, behind: set[Operation]) -> Iterator[str]:
    """Notices of the matrices in branches and nested loops, which `all` would silently leave out."""
    functions, known = functions_of(source.module), {op for x in source.layers for op in x.ops}
    for op in (op for op in source.entry.body.ops if op in behind and callees(op)):
        inner = reachable(source.module, [functions[name] for name in callees(op)])
        users = [op, *(x for function in inner for x in function.body.ops if x not in known)]
        values = [x for user in users if user.name != "tfl.dequantize" for x in user.operands]
        if any(x is not None and x.squeeze().ndim > 1 and x.any() for x in map(reals_of, values)):
            yield f"the weights inside '{op_name(op)}' ({location_of(op)}) are no layer's, and do not train"


def _detours(ops: Sequence[Operation], layers: Sequence[Layer]) -> dict[object, list[str]]:
    """By an op's location, the names of the layers that follow it."""
    firsts: dict[Operation, str] = {layer.ops[0]: layer.name for layer in layers}
    later, found = list[str](), dict[object, list[str]]()
    for op in reversed(ops):
        if not in_family(op, "literal"):
            found[location_of(op)] = later
        later = [firsts[op], *later] if op in firsts else later
    return found


def _with_detour(fault: Diagnostic, detours: dict[object, list[str]]) -> Diagnostic:
    if (later := detours.get(fault.location)) is None:
        return fault
    advice = (
        f"--layers last:{len(later)} avoids it, and trains from '{later[0]}' on"
        if later
        else "no --layers can avoid it, as no layer follows it; export the model without it"
    )
    kept = [x for x in fault.notes if "stop_gradient" not in x.message]
    return replace(fault, notes=(*kept, note(advice)))


def _at_batch_size(source: Source, rows: int | None, outputs: int) -> FuncOp:
    """A copy of the function. `compile` itself sets a batch size that the file leaves open."""
    function = located_copy(entry := source.entry)
    function.attributes.clear()
    leading = {size for x in entry.args for size in (Tensor.of_type(x.type).shape or ())[:1]}
    if rows and leading != {rows} and not any(isinstance(size, Size) for size in leading):
        give_rows(source.module, function, rows, outputs)
    return function


def _add(source: Source, function: FuncOp, name: str) -> None:
    function.sym_name = StringAttr(distinct([*functions_of(source.module), name])[-1])
    source.module.body.block.add_op(function)


def _export(source: Source, entries: dict[str, FuncOp], variables: Variables) -> None:
    values = variables.trained | variables.others
    start = new_function("", [op for name, x in values.items() for op in assignment(name, Tensor.of(x))])
    _add(source, start, "initialize_weights")
    for key, function in entries.items():
        if function.parent is None:
            _add(source, function, key)
        function.sym_visibility = None
        function.attributes[EXPORTED_NAMES] = ArrayAttr([StringAttr(key)])
        block = function.body.block
        assert block.first_op
        block.insert_op_before(call_once(start.sym_name.data), block.first_op)
        drop_dead_ops(block)
        function.update_function_type()
