"""What the commands ask of a target, beyond the legality that the middle asks about."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp

from gradlower.dialects.functions import entry_points
from gradlower.passes.compilation import Compilation, Options, Pass
from gradlower.passes.pipeline import PIPELINE
from gradlower.passes.target import Target


class Backend(Target, ABC):
    # The target's own passes, under the name of the pass in `PIPELINE` that they follow.
    passes_after: Mapping[str, Sequence[Pass]]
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
    def write(self, compilation: Compilation) -> bytes | bytearray:
        """The file that the runtime loads."""

    def summary(self, compilation: Compilation) -> Iterator[str]:
        """Lines that tell the user how to run that file."""
        yield from ()
