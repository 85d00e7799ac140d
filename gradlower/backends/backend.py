"""What the commands ask of a target, beyond the legality that the middle asks about."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from gradlower.backends.content import Content
from gradlower.dialects.dtypes import Array
from gradlower.dialects.functions import entry_points
from gradlower.interpreter import Interpreter
from gradlower.passes.compilation import Compilation, Options, Pass
from gradlower.passes.pipeline import PIPELINE
from gradlower.passes.target import Target
from gradlower.rules.library import Rules


class Runner(Protocol):
    """A program on a runtime. Calls build on each other."""

    def call(self, entry: FuncOp, inputs: Sequence[Array]) -> list[Array]:
        """Runs the signature that `entry` is in the source."""

    @property
    def variables(self) -> Mapping[str, Array]:
        """Their values after the last call, by name."""


class Reference(Runner, Protocol):
    """A source on a runtime. Its variables can be read and assigned at any time."""

    variables: Mapping[str, Array]


class Backend(Target, ABC):
    # The target's own passes, under the name of the pass in `PIPELINE` that they follow.
    passes_after: Mapping[str, Sequence[Pass]]
    suffixes: Sequence[
        str
    ]  # Of the files that `files` gives. `-o` names the first, and the rest lie beside it.
    other_passes: Sequence[Pass] = ()  # Only for `gradlower opt`.
    runs_unlisted_ops = False  # Whether an op of the target's own dialect may pass through unchecked.
    # For firmware: the compiled program as a C header, whose names start with the given stem.
    header: Callable[[Compilation, str], str] | None = None

    @property
    def pipeline(self) -> list[Pass]:
        return [x for shared in PIPELINE for x in (shared, *self.passes_after.get(shared.name, ()))]

    def compile(self, module: ModuleOp, signature: str | None, options: Options) -> Compilation:
        """May change `module`."""
        compilation = Compilation(module, entry_points(module, signature), options)
        compilation.run(self.pipeline)
        return compilation

    @abstractmethod
    def files(self, compilation: Compilation, stem: str) -> Sequence[Content]:
        """The content for each of `suffixes`, given the name of the output without its suffix."""

    @abstractmethod
    def runners(self, compilation: Compilation) -> Mapping[str, Runner]:
        """Those files on each runtime that `--verify` tries, under a phrase such as "on TFLite Micro"."""

    def source_runners(self, content: bytes) -> Sequence[Callable[[], Reference]]:
        """What starts a source file on each of those runtimes, if they can run it as it is."""
        return ()

    def interpreters(self, module: ModuleOp) -> Sequence[Callable[..., Interpreter]]:
        """What interprets a source for each of those runtimes, given the arguments of `Interpreter`."""
        return [Interpreter]

    @property
    def generator(self) -> Rules:
        """The rules for random ops, where the target's numbers are not TensorFlow's."""
        return Rules()

    def summary(self, compilation: Compilation) -> Iterator[str]:
        """Lines that tell the user how to run those files."""
        yield from ()
