"""What a user asks of a source's signatures."""

from __future__ import annotations

from dataclasses import dataclass, field

from gradlower.errors import InputError
from gradlower.passes.batch_size import BatchSizes


@dataclass(frozen=True)
class Request:
    signature: str | None = None
    batch_sizes: BatchSizes = field(default_factory=BatchSizes)
    # These are for a source whose signatures gradlower writes, such as a Keras model.
    example: object = None
    evaluate: bool = False
    sample_weights: bool = False
    # Lets reading empty TensorFlow's variables. Only for a command: a caller's own layers may share them.
    consumes_source: bool = False

    def __post_init__(self) -> None:
        if self.evaluate and self.signature not in (None, "evaluate"):
            raise InputError(f"--signature {self.signature} would leave out evaluate; drop it, or --evaluate")

    def check_finished_program(self) -> None:
        """Refuses what a program that has its signatures already cannot give."""
        if self.example is not None:
            raise InputError(
                "only a Keras model takes an example; any other program declares its inputs itself"
            )
        if self.evaluate or self.sample_weights:
            flag = "--evaluate" if self.evaluate else "--sample-weights"
            raise InputError(
                f"{flag} needs to know the loss, as it does for a Keras model and in `gradlower trainable`; "
                "any other program has only the signatures and inputs that you write for it"
            )
