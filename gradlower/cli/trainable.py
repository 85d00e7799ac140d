"""Makes an inference .tflite file learn on the device, through train, infer, get_weights and set_weights.

example:
  gradlower trainable classifier.tflite -o train.tflite --loss sparse_categorical_crossentropy --layers last:2
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path

from gradlower.api.training import training_source
from gradlower.cli import compile as compile_command
from gradlower.passes.compilation import Options
from gradlower.rules.loading import load_rules
from gradlower.training.recipe import Recipe


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="MODEL", help="an inference .tflite file")
    add = parser.add_argument_group("training").add_argument
    add(
        "--loss",
        required=True,
        metavar="NAME",
        help="categorical_crossentropy, sparse_categorical_crossentropy, binary_crossentropy, mse, mae, "
        "huber, or your own from --patterns",
    )
    add("--optimizer", default="adam", metavar="NAME", help="sgd, adam (the default), adamw, or your own")
    add("--learning-rate", type=float, metavar="RATE", help="default: 0.01 for sgd, and else 0.001")
    add("--momentum", type=float, metavar="SHARE", help="for sgd (default: 0)")
    add("--weight-decay", type=float, metavar="RATE", help="default: 0.004 for adamw, and else 0")
    add(
        "--layers",
        action="append",
        metavar="WHICH",
        help="all (the default), last:N, biases, or patterns of the names that `inspect` lists; "
        "several may be joined by commas",
    )
    add("--lora", type=int, metavar="RANK", help="train low-rank adapters in place of those layers")
    add("--classes", type=int, metavar="N", help="give the last layer a new size and fresh weights")
    add("--accumulate", type=int, metavar="N", help="update on every Nth call, by the mean gradient")
    add("--head", metavar="OUTPUT", help="the output that the loss is on, where there are several")
    compile_command.add_compile_flags(parser)
    parser.set_defaults(weights_io=True)
    parser.add_argument(
        "--no-weights-io",
        dest="weights_io",
        action="store_false",
        help="leave out get_weights and set_weights",
    )


def execute(arguments: Namespace) -> None:
    given = {x.name: value for x in fields(Recipe) if (value := getattr(arguments, x.name)) is not None}
    options = Options(load_rules(*arguments.patterns), arguments.fast_math)
    source = training_source(arguments.source, arguments.signature, Recipe(**given), options)
    compile_command.execute(Namespace(**vars(arguments) | {"signature": None}), source)
