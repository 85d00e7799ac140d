"""A layer's name, from the names that a converter gave its tensors."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

from gradlower.dialects.state import distinct

# TensorFlow ends a tensor's path with the op that made it. A fused op lists several paths.
_OWN_OPS = {
    "dense": "MatMul|Tensordot|einsum",
    "convolution": "Conv[23]D|convolution|(separable_)?conv[123]d",
    "depthwise": "depthwise",
    "transposed": r"conv([123]d)?_transpose|Conv[23]DBackpropInput",
    "embedding": "Gather|embedding_lookup",
    "scale": "mul|truediv|add|Relu",
    "bias": "add|BiasAdd|sub",
}
# litert-torch gives the path of modules, each as its class and then its attribute.
_OWN_MODULES = {"dense": "Linear", "convolution": "Conv", "depthwise": "Conv", "transposed": "Conv"}
_TORCH_MODULE = re.compile(r"[\w.<>]*\.[A-Za-z0-9]+(?:_(.+))?")


def scope_of(kind: str, tensor_names: Iterable[str]) -> tuple[str, ...]:
    """The path of the layer that made these tensors, from the model down. It is empty if they do not say."""
    paths = [path.split("/") for names in tensor_names for path in names.split(";")]
    own_op = re.compile(rf"({_OWN_OPS[kind]})(V\d)?(_?\d+)?", re.IGNORECASE)
    own_module = re.compile(rf"\.({_OWN_MODULES.get(kind, 'Norm')})\w*$")
    for path in sorted(paths, key=lambda path: not own_module.search(path[-1])):
        modules = [_TORCH_MODULE.fullmatch(part) for part in path]
        if len(path) > 1 and all(modules):
            return "", *(part for x in modules[1:] if x and x[1] for part in x[1].split("."))
        # A layer may be named like an op, as in model/conv2d/BiasAdd, but is never the last part.
        first = 1 if len(path) == 2 or kind != "convolution" else 2
        # The last such part is the op, but for the parts of a Tensordot, an einsum or a 1-D convolution.
        if found := [at for at, part in enumerate(path) if at >= first and own_op.fullmatch(part)]:
            at = found[-1]
            is_part = at > 1 and re.fullmatch("Tensordot|einsum", path[at - 1])
            return _outside_loop(path[: at - bool(is_part)])
    return next((_outside_loop(path[: path.index("BiasAdd")]) for path in paths if "BiasAdd" in path), ())


def _outside_loop(path: Sequence[str]) -> tuple[str, ...]:
    """The path of an op in a loop's body repeats that of the loop: rnn/while/body/_1/rnn/while/cell."""
    starts = [at + 2 for at, part in enumerate(path) if part == "body" and path[at - 1] == "while"]
    return tuple(part for part, _ in groupby(path[max(starts, default=0) :]) if part != "while")


def layer_names(layers: Sequence[tuple[str, tuple[str, ...]]]) -> list[str]:
    """From each layer's kind and scope, a distinct name without the model's own. The kind is the fallback."""
    roots = Counter(scope[0] for _, scope in layers if len(scope) > 1)
    names = []
    for kind, scope in layers:
        path = scope[1:] if len(roots) == 1 and scope[:1] == tuple(roots) else scope
        names.append("/".join([*path, kind] if kind in ("scale", "bias") or not path else path))
    return distinct(names)
