"""Shows a program's signatures, memory, variables and layers, and the ops that keep it from a target.

example:
  gradlower inspect model.tflite --json
"""

from __future__ import annotations

import json
import math
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gradlower.api.inspection import inspect
from gradlower.api.outputs import Format, check_output, write_atomically
from gradlower.api.plot import memory_plot
from gradlower.backends import target_named
from gradlower.cli.common import add_pass_flags, add_signature_flag, pass_options
from gradlower.cli.compile import add_source_arguments, load_named_source
from gradlower.errors import InputError, plural
from gradlower.rules.library import Rules


def add_arguments(parser: ArgumentParser) -> None:
    add_source_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, for programs to read")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE.svg", help="draw memory over the step, with and without --memory"
    )
    add_signature_flag(parser)
    add_pass_flags(parser)


def execute(arguments: Namespace) -> None:
    with pass_options(arguments) as options:
        if arguments.plot:
            _check_plot_flag(arguments, options.rules)
        loaded = load_named_source(arguments)
        report, plan = inspect(loaded, target_named(arguments.target), arguments.signature, options)
    print(json.dumps(report, indent=2, ensure_ascii=False) if arguments.json else "\n".join(_lines(report)))
    if arguments.plot:
        if not plan:
            raise InputError(f"there is nothing to plot, as {report['memory']['unknown']}")
        write_atomically(arguments.plot, memory_plot(plan, options.memory).encode())


def _check_plot_flag(arguments: Namespace, rules: Rules) -> None:
    if arguments.plot.suffix.lower() != ".svg":
        raise InputError(f"--plot writes SVG; give it a name such as memory.svg, not '{arguments.plot}'")
    check_output(arguments.plot, Format.SVG, arguments.source, rules.files)


def _lines(report: dict[str, Any]) -> Iterator[str]:
    for signature in report["signatures"]:
        yield f"signature {signature['name']}"
        yield from (f"  input  {_described(tensor)}" for tensor in signature["inputs"])
        yield from (f"  output {_described(tensor)}" for tensor in signature["outputs"])
        if signature["peak_bytes"] is not None:
            yield from _needs(signature)
    yield _memory(report["memory"])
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


def _needs(signature: dict[str, Any]) -> Iterator[str]:
    caveat = ", with one iteration of each loop of unknown length" * signature["has_open_loops"]
    yield f"  peak   {signature['peak_bytes']} bytes"
    for held in signature["largest_tensors"]:
        yield f"    {held['bytes']:10} in {plural(held['tensors'], 'tensor')} of {held['layer']}"
    yield f"  work   {plural(signature['flops'], 'FLOP')}{caveat}"


def _memory(memory: dict[str, Any]) -> str:
    if "unknown" in memory:
        return f"no figures for memory, as {memory['unknown']}"
    size, whole = memory["bytes"], memory["bytes_without_budget"]
    return f"{size} bytes of {memory['counts']}" + ("" if whole == size else f", down from {whole}")


def _described(tensor: dict[str, Any]) -> str:
    sizes = ["*"] if tensor["shape"] is None else ["?" if n is None else str(n) for n in tensor["shape"]]
    return f"{tensor['name']}: {tensor['dtype']}[{', '.join(sizes)}]"
