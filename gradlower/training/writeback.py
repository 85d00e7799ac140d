"""`freeze` on the source of `trainable`: the same ops, with the trained weights in the source's own form."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
from xdsl.dialects.builtin import DictionaryAttr, ModuleOp

from gradlower.backends.tflite.schema import records
from gradlower.backends.tflite.schema.container import stored_bytes, unpack_model
from gradlower.backends.tflite.schema.dialect import ConstBytes
from gradlower.backends.tflite.schema.operators import text_of
from gradlower.backends.tflite.schema.quantization import Quantization
from gradlower.dialects.dtypes import Array
from gradlower.dialects.functions import entry_points, output_names, returned, signature_key
from gradlower.dialects.operation import TableOp
from gradlower.errors import InputError, plural
from gradlower.training.classes import give_classes
from gradlower.training.forward import adapter_names, matrix_shape
from gradlower.training.layers import FORMS, Layer, Weight
from gradlower.training.ranges import RANGES, rescaling_ops
from gradlower.training.requantizing import store_weights, widen_ranges
from gradlower.training.source import Source, ops_behind
from gradlower.training.weights import check_names, checked

# The reader drops these, and they hold as long as the ops stay.
_METADATA_OF_OPS = ("min_runtime_version", "CONVERSION_METADATA", "reduced_precision_support")


def write_back(
    source: Source, content: bytes, weights: Mapping[str, Array], labels: bytes | None
) -> list[str]:
    """Changes the source's module, and gives the notices for the user."""
    weights = {name: x for name, x in weights.items() if not name.startswith("optimizer/")}
    notices = list(_resize_head(source, weights, labels))
    known = [x for layer in source.layers for x in (*adapter_names(layer), *(y.name for y in layer.weights))]
    adapted = [layer for layer in source.layers if weights.keys() & adapter_names(layer)]
    check_names(weights, [*known, RANGES], [name for layer in adapted for name in adapter_names(layer)])
    new = dict[TableOp, dict[int, Array]]()
    for weight, value in (x for layer in source.layers for x in _trained(layer, weights)):
        for op, index in weight.uses:
            new.setdefault(op, {})[index] = weight.as_stored(value.astype(np.float32))
    if not weights.keys() - {RANGES}:
        raise InputError("the weights hold nothing that trained; give what get_weights returned")

    ops = list(source.entry.body.ops)
    rescaling = rescaling_ops(ops[min((ops.index(source.loops.outer(op)) for op in new), default=len(ops)) :])
    changed = set()
    if RANGES in weights:
        count = min(len(np.atleast_1d(weights[RANGES])), len(rescaling_ops(ops)))
        changed = widen_ranges(ops, checked(RANGES, weights[RANGES], (max(count, 1), 2)))
    elif rescaling:
        notices.append(
            f"the weights lack '{RANGES}', so the quantised activations keep their old ranges and may "
            "saturate; get_weights has it, and get_parameters has not"
        )
    rescaled = [x for x in ops if isinstance(x, TableOp) and x.name in FORMS and changed & set(x.operands)]
    for op in {*new, *rescaled}:
        store_weights(op, new.get(op, {}))
    for name, result in zip(output_names(source.entry), returned(source.entry), strict=True):
        if result in changed and (how := Quantization.of(result)):
            levels = f"the scale {how.scale.item():.6g} and the zero point {how.zero_point.item()}"
            notices.append(f"the output '{name}' has {levels} now; an app must read those from the file")
    source.drop_dead_ops()
    _restore_metadata(source.module, content)
    if others := [signature_key(x) for x in entry_points(source.module) if x is not source.entry]:
        notices.append(f"the other signatures keep their old weights: {', '.join(others)}")
    return notices


def _trained(layer: Layer, weights: Mapping[str, Array]) -> Iterator[tuple[Weight, Array]]:
    """The weights that differ from the source's, with the adapters merged."""
    for weight in layer.weights:
        value = checked(weight.name, weights.get(weight.name, weight.value), weight.value.shape)
        if weight is layer.kernel and (names := adapter_names(layer))[0] in weights:
            (rows, columns), rank = matrix_shape(layer), weights[names[0]].shape[-1:]
            down = checked(names[0], weights[names[0]], (rows, *(rank or [1])))
            value = value + (down @ checked(names[1], weights[names[1]], (*rank, columns))).reshape(
                value.shape
            )
        if weight.is_fresh or not np.array_equal(value, weight.value):
            yield weight, value


def _resize_head(source: Source, weights: Mapping[str, Array], labels: bytes | None) -> Iterator[str]:
    """Does what `--classes` did, if the weights show that it was given."""
    hidden = ops_behind(x for layer in source.layers for op in layer.ops for x in op.operands)
    old = new = None
    for layer in (x for x in source.layers if x.kernel.name in weights and hidden.isdisjoint(x.ops)):
        before, after = layer.kernel.value.shape, weights[layer.kernel.name].shape
        channels = layer.form.channels % len(before)
        axis = layer.form.order.index(channels) if layer.form.order else channels
        is_alike = len(after) == len(before) and np.array_equal(
            np.delete(before, axis), np.delete(after, axis)
        )
        if is_alike and (before != after or (not layer.biases and f"{layer.name}/bias" in weights)):
            give_classes(source, layer, new := after[axis])
            old = before[axis]
            check_names([], [], {x.name for x in layer.weights} - weights.keys())
    yield from _relabel(source.module, labels, old, new)


def _relabel(module: ModuleOp, labels: bytes | None, old: int | None, new: int | None) -> Iterator[str]:
    """A file of labels is an appended one with a line for each class."""
    files = records.named_bytes(module, records.APPENDED_FILES)
    lines = None if labels is None else len(labels.splitlines())
    lists = [name for name, x in files.items() if len(x.splitlines()) == (old or lines)]
    if labels is None:
        if lists and old != new:
            yield f"'{lists[0]}' still lists the {old} old classes; give the new ones with --labels"
    elif new is not None and lines != new:
        raise InputError(f"--labels has {plural(lines or 0, 'line')}, and the weights have {new} classes")
    elif not lists:
        raise InputError(f"--labels has nothing to replace: the model holds no file of {old or lines} lines")
    else:
        _store(module, records.APPENDED_FILES, files | dict.fromkeys(lists, labels))


def _restore_metadata(module: ModuleOp, content: bytes) -> None:
    model, kept, metadata = unpack_model(content), records.named_bytes(module, records.METADATA), {}
    for entry in model.metadata or ():
        if (name := text_of(entry.name)) in kept:
            metadata[name] = kept[name]
        elif name in _METADATA_OF_OPS and entry.buffer < len(model.buffers):
            buffer = model.buffers[entry.buffer]
            metadata[name] = stored_bytes(content, buffer.data, buffer.offset, buffer.size)
    _store(module, records.METADATA, metadata)


def _store(module: ModuleOp, key: str, files: Mapping[str, bytes]) -> None:
    module.attributes[key] = DictionaryAttr({name: ConstBytes(x) for name, x in files.items()})
