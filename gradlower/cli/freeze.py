"""Writes a model for inference alone, with its trained weights as constants.

A training file gives its signature `infer`, with batch norm and adapters folded. The source of `trainable` is
written back in its own form: with the same ops, inputs, outputs and metadata, and quantised as it was.

example:
  gradlower freeze classifier.tflite --weights trained.npz -o shipped.tflite
"""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from gradlower.api.freezing import check_outputs, frozen_files
from gradlower.api.outputs import Format, written_afterwards
from gradlower.cli.output import STANDARD_STREAM, check_output_flag, write_output
from gradlower.errors import Diagnostic, Location
from gradlower.rules.library import Rules


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a training file, or the .tflite source of `trainable`")
    add("--weights", type=Path, required=True, metavar="W.npz", help="from get_weights or get_parameters")
    add("-o", "--output", required=True, metavar="OUT", help="a .tflite file, or - for standard output")
    add("--signature", metavar="NAME", help="the one to keep (default: infer)")
    add("--target", metavar="TARGET", help="for a training file (default: its own)")
    add("--batch-size", type=int, metavar="N", help="for a training file: fix the unknown leading size")
    add("--labels", type=Path, metavar="FILE", help="for a source: a line for each class, to replace its own")


def execute(arguments: Namespace) -> None:
    model, output, weights = arguments.model, arguments.output, arguments.weights
    if output == STANDARD_STREAM:
        check_output_flag(output, Format.TFLITE, model, Rules())
    else:
        check_outputs(output, model, weights, arguments.labels)
    choices = arguments.signature, arguments.target, arguments.batch_size, arguments.labels
    files, notices, advice = frozen_files(model, output, weights, *choices)
    content = files.pop(output)
    with written_afterwards(files):
        size = write_output(output, content)
    warnings = (Diagnostic(notice, Location(str(model)), severity="warning") for notice in notices)
    name = "<stdout>" if output == STANDARD_STREAM else output
    print(*warnings, f"{name}: {size / 1e3:.1f} kB, for inference alone", *advice, sep="\n", file=sys.stderr)
