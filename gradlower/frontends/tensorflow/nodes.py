"""From a line of the MLIR that TensorFlow printed to the node, and the Keras layer, that it stands for."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import tensorflow as tf

from gradlower.dialects.locations import GeneratedSource

_ALIAS = re.compile(r"#loc\d*")
_DEFINITION = re.compile(r"^(#loc\d*) = loc\((.*)\)\n", re.MULTILINE)
# A node's name, then maybe its function's. A colon follows a file's name, and ends an op's type.
_NODE = re.compile(r'"([^"@]*[^"@:])(?:@[^"]*)?"(?!:)')


class GraphText(GeneratedSource):
    """Locations make the text several times as long, so TensorFlow prints them only once an error asks."""

    def __init__(self, text: str, name: str, concrete: Any, layers: Collection[str]) -> None:
        super().__init__(text, name)
        self._concrete, self._layers = concrete, layers

    @cached_property
    def _located(self) -> tuple[list[str], dict[str, str]]:
        """The same lines, each ending in the alias of its location, and what the aliases stand for."""
        text = tf.mlir.experimental.convert_function(self._concrete, show_debug_info=True)
        return _DEFINITION.sub("", text).split("\n"), dict(_DEFINITION.findall(text))

    def _nodes(self, location: str) -> Iterator[str]:
        """The innermost first."""
        if node := _NODE.match(location):
            yield node[1]
        for alias in _ALIAS.findall(location):
            yield from self._nodes(self._located[1][alias])

    def origin(self, line: int) -> str | None:
        _, found, location = self._located[0][line - 1].rpartition(" loc(")
        if not found or not (nodes := list(self._nodes(location))):
            return None
        scopes = (scope for node in reversed(nodes) for scope in node.split("/")[:-1])
        layer = "/".join(dict.fromkeys(scope for scope in scopes if scope in self._layers))
        return f"the layer '{layer}', as the node '{nodes[0]}'" if layer else f"the node '{nodes[0]}'"
