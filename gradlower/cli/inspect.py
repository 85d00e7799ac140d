"""Shows a program's signatures, variables and layers, and the ops that keep it from a target.

example:
  gradlower inspect model.tflite --json
"""

from __future__ import annotations

import json
import math
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from gradlower.api.inspection import inspect
from gradlower.backends import target_named
from gradlower.cli.common import add_pass_flags, add_signature_flag, pass_options
from gradlower.cli.compile import add_source_arguments, load_named_source
from gradlower.errors import plural


def add_arguments(parser: ArgumentParser) -> None:
    add_source_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, for programs to read")
    add_signature_flag(parser)
    add_pass_flags(parser)


def execute(arguments: Namespace) -> None:
    with pass_options(arguments) as options:
        loaded = load_named_source(arguments)
        report = inspect(loaded, target_named(arguments.target), arguments.signature, options)
    print(json.dumps(report, indent=2, ensure_ascii=False) if arguments.json else "\n".join(_lines(report)))


def _lines(report: dict[str, Any]) -> Iterator[str]:
    for signature in report["signatures"]:
        yield f"signature {signature['name']}"
        yield from (f"  input  {_described(tensor)}" for tensor in signature["inputs"])
        yield from (f"  output {_described(tensor)}" for tensor in signature["outputs"])
    if variables := report["variables"]:
        shapes = (variable["shape"] for variable in variables)
        values = sum(math.prod(shape) for shape in shapes if shape is not None and None not in shape)
        yield f"{plural(len(variables), 'variable')} with {plural(values, 'value')}"
        yield from (f"  {_described(variable)}" for variable in variables)
    if layers := report["layers"]:
        yield f"{plural(len(layers), 'layer')} with {plural(sum(x['size'] for x in layers), 'weight')}"
        width = max(len(layer["name"]) for layer in layers)
        for layer in layers:
            parts = " + ".join(str(weight["shape"]) for weight in layer["weights"])
            yield f"  {layer['name']:{width}}  {layer['kind']:11} {layer['size']:9}  {parts}"
    unsupported = report["unsupported_ops"]
    count = sum(op["count"] for op in unsupported)
    yield f"{plural(report['op_count'], 'op')}, of which {report['target']} lacks {count or 'none'}"
    width = max((len(op["name"]) for op in unsupported), default=0)
    for op in unsupported:
        verdict = "can be lowered" if op["lowerable"] else f"cannot be lowered: {op['reason']}"
        yield f"  {op['count']:4} {op['name']:{width}}  {verdict}"
    command = "gradlower compile" + " --weights-io" * report["needs_weights_io"]
    yield f"`{command}` {'succeeds' if report['compiles'] else 'fails:'}"
    yield from report["errors"]


def _described(tensor: dict[str, Any]) -> str:
    sizes = ["*"] if tensor["shape"] is None else ["?" if n is None else str(n) for n in tensor["shape"]]
    return f"{tensor['name']}: {tensor['dtype']}[{', '.join(sizes)}]"
