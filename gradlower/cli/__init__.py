"""The `gradlower` and `gradlower-opt` commands. Each is a module with `add_arguments` and `execute`."""

from __future__ import annotations

import argparse
import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from gradlower.errors import GradlowerError

_COMMANDS = {
    "check": "test rules, or the gradient of a program, numerically",
    "compile": "compile a program to a .tflite file of builtin ops, or to C",
    "freeze": "write a trained model for inference alone",
    "inspect": "show signatures, variables and the ops that a target lacks",
    "grad": "build the backward program of a forward one",
    "opt": "run passes over MLIR text",
    "run": "evaluate a program with NumPy",
    "trainable": "make an inference .tflite file learn on the device",
}
# At Python's default of 700, a quarter of the time goes into scanning IR that is all alive.
_ALLOCATIONS_PER_COLLECTION = 500_000


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print("gradlower", import_module("importlib.metadata").version("gradlower"))
        parser.exit()


def _parser(words: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gradlower", description="Compiles training steps for LiteRT, TFLite Micro and plain C."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
        )
        if name in words[:1]:  # Only the command that runs is imported.
            module = import_module(f"{__name__}.{name}")
            command.description = module.__doc__
            command.add_argument("--version", action=_Version, nargs=0, help=argparse.SUPPRESS)
            command.set_defaults(execute=module.execute)
            module.add_arguments(command)
    return parser


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)  # Nothing is gained by collecting a whole module as the process ends.
    warnings.formatwarning = lambda message, *_, **__: f"{message}\n"  # Ours name their own place.
    try:
        arguments = _parser(words).parse_args(words)
        return arguments.execute(arguments) or 0
    except GradlowerError as error:
        print(error, file=sys.stderr)
    except MemoryError:
        print("gradlower: error: out of memory", file=sys.stderr)
    except RecursionError:
        print("gradlower: error: the input is nested too deeply", file=sys.stderr)
    except BrokenPipeError:  # As in `gradlower opt | head`. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:  # As when standard output is a full disk.
        print(f"gradlower: error: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        print("gradlower: error: interrupted", file=sys.stderr)
    return 1


def opt_main() -> int:
    return main(["opt", *sys.argv[1:]])
