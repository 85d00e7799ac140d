"""A Flower client for any compiled file. It needs the `flower` extra, and no TensorFlow."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

import gradlower

try:
    from flwr.client import NumPyClient
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}; pip install 'gradlower[flower]'", name=error.name) from None

__all__ = ["Client", "initial_parameters"]

Arrays: TypeAlias = dict[str, NDArray[Any]]
_DEFAULT_BATCH_SIZE = 32


def initial_parameters(model: str | PathLike[str]) -> Arrays:
    """What the clients of a compiled file exchange, by name and in their order, before any training."""
    return _Parameters(gradlower.Runner(model)).get()


class _Parameters:
    """Those of `--parameters-io`, or else all the weights. Counters and seeds have no average, and stay."""

    def __init__(self, runner: gradlower.Runner) -> None:
        self._get_all: Callable[[], Arrays] = runner.get_weights
        self._set_all: Callable[[Arrays], object] = runner.set_weights
        if {"get_parameters", "set_parameters"} <= runner.signatures.keys():
            self._get_all = partial(runner.call, "get_parameters")
            self._set_all = lambda arrays: runner.call("set_parameters", **arrays)
        try:
            current = self._get_all()
        except gradlower.InputError:
            raise gradlower.InputError(
                "the file has nothing to send; compile it with --parameters-io"
            ) from None
        self._names = sorted(name for name, x in current.items() if x.dtype.kind not in "iub")

    def get(self) -> Arrays:
        current = self._get_all()
        return {name: current[name] for name in self._names}

    def set(self, arrays: Sequence[NDArray[Any]]) -> None:
        if len(arrays) != len(self._names):
            raise gradlower.InputError(
                f"the server sent {len(arrays)} arrays, and the model has {len(self._names)}; "
                "compile every device's file from one source, with the same flags"
            )
        current = self._get_all()
        for name, array in zip(self._names, arrays, strict=True):
            current[name] = np.asarray(array, current[name].dtype)  # Some strategies average in f64.
        self._set_all(current)


class _Shard:
    """The arrays for one signature. Each has a row for every example, except for scalar inputs."""

    def __init__(
        self, runner: gradlower.Runner, signature: str, data: Mapping[str, ArrayLike], batch_size: int | None
    ) -> None:
        if signature not in runner.signatures:
            raise gradlower.InputError(f"the file has no '{signature}', only {', '.join(runner.signatures)}")
        self._call, inputs = partial(runner.call, signature), runner.signatures[signature].inputs
        if not isinstance(data, Mapping) or data.keys() != inputs.keys():
            raise gradlower.InputError(f"the data for '{signature}' must map {', '.join(inputs)} to arrays")
        self._scalars = {name: x for name, x in data.items() if not inputs[name].shape}
        self._rows = {name: np.atleast_1d(x) for name, x in data.items() if inputs[name].shape}
        for name, x in self._rows.items():  # A failure in `fit` would come only once a server waits for it.
            dtype, sizes = inputs[name].dtype, inputs[name].shape[1:]
            fits = x.ndim == len(sizes) + 1 and all(
                n in (None, m) for n, m in zip(sizes, x.shape[1:], strict=True)
            )
            if x.dtype != dtype or not fits:
                found, wanted = f"{x.dtype}{list(x.shape)}", f"{dtype}{[None, *sizes]}".replace("None", "?")
                raise gradlower.InputError(f"the data's '{name}' must be {wanted}, not {found}")
        if len(counts := {len(x) for x in self._rows.values()}) != 1 or 0 in counts:
            found = ", ".join(f"'{name}' has {len(x)}" for name, x in self._rows.items())
            raise gradlower.InputError(f"the data needs equally many rows, and at least one: {found}")
        (self.size,) = counts
        fixed = next(filter(None, (inputs[name].shape[0] for name in self._rows)), None)
        self.is_fixed, self.batch_size = fixed is not None, fixed or batch_size or _DEFAULT_BATCH_SIZE

    def batches(self, order: NDArray[Any]) -> list[NDArray[Any]]:
        return [order[start : start + self.batch_size] for start in range(0, len(order), self.batch_size)]

    def run(self, rows: NDArray[Any]) -> dict[str, float]:
        """The outputs that are one number."""
        outputs = self._call(**self._scalars, **{name: x[rows] for name, x in self._rows.items()})
        return {name: float(x.item()) for name, x in outputs.items() if x.size == 1}


class Client(NumPyClient):  # type: ignore[misc]
    """Trains a compiled file on one device's data. `train` and `test` map its input names to arrays."""

    def __init__(
        self,
        model: str | PathLike[str],
        train: Mapping[str, ArrayLike],
        test: Mapping[str, ArrayLike] | None = None,
        *,
        epochs: int = 1,
        batch_size: int | None = None,
        seed: int | None = None,
    ) -> None:
        self.runner = runner = gradlower.Runner(model)
        self._parameters = _Parameters(runner)
        self._epochs, self._random = _positive("epochs", epochs), np.random.default_rng(seed)
        size = None if batch_size is None else _positive("batch_size", batch_size)
        self._can_evaluate = "evaluate" in runner.signatures
        self._train = _Shard(runner, "train", train, size)
        self._test = _Shard(
            runner, "evaluate" if self._can_evaluate else "train", train if test is None else test, size
        )
        if size not in (None, self._train.batch_size):
            raise gradlower.InputError(f"the file takes batches of {self._train.batch_size}, not {size}")

    def get_parameters(self, config: Mapping[str, Any]) -> list[NDArray[Any]]:
        return list(self._parameters.get().values())

    def fit(
        self, parameters: Sequence[NDArray[Any]], config: Mapping[str, Any]
    ) -> tuple[list[NDArray[Any]], int, dict[str, float]]:
        """The server's `epochs`, if it sends one, wins. The metrics are those of the last epoch."""
        shard, epochs = self._train, _positive("epochs", config.get("epochs", self._epochs))
        self._parameters.set(parameters)
        for _ in range(epochs):
            order = self._random.permutation(shard.size)
            if shard.is_fixed:  # The first rows fill up the last batch.
                order = np.resize(order, shard.size + -shard.size % shard.batch_size)
            metrics = _mean([(len(rows), shard.run(rows)) for rows in shard.batches(order)])
        if "finalize" in self.runner.signatures:  # As Keras's `fit` ends.
            self.runner.call("finalize")
        return self.get_parameters({}), shard.size, metrics

    def evaluate(
        self, parameters: Sequence[NDArray[Any]], config: Mapping[str, Any]
    ) -> tuple[float, int, dict[str, float]]:
        shard, terms = self._test, []
        self._parameters.set(parameters)
        for rows in shard.batches(np.arange(shard.size)):
            # Copies of row 0 fill up a batch of fixed size, and their share of its mean is taken off again.
            if spare := (shard.batch_size - len(rows)) * shard.is_fixed:
                terms.append((-spare, self._measured(np.zeros(shard.batch_size, int))))
            terms.append((len(rows) + spare, self._measured(np.pad(rows, (0, spare)))))
        if "loss" not in (metrics := _mean(terms)):
            raise gradlower.InputError("the file gives no 'loss'; set the strategy's fraction_evaluate to 0")
        return metrics.pop("loss"), shard.size, metrics

    def _measured(self, rows: NDArray[Any]) -> dict[str, float]:
        """A file without `evaluate` takes a training step, which is then undone."""
        if self._can_evaluate:
            return self._test.run(rows)
        try:
            before = self.runner.get_weights()
        except gradlower.InputError:
            raise gradlower.InputError(
                "the file cannot evaluate; compile it with --evaluate, "
                "or set the strategy's fraction_evaluate to 0"
            ) from None
        try:
            return self._test.run(rows)
        finally:
            self.runner.set_weights(before)


def _positive(name: str, number: object) -> int:
    if not isinstance(number, int | np.integer) or number < 1:
        raise gradlower.InputError(f"{name} must be a whole number of at least 1, not {number!r}")
    return int(number)


def _mean(terms: Sequence[tuple[int, Mapping[str, float]]]) -> dict[str, float]:
    """Of each metric, weighted by the number of rows."""
    total = sum(rows for rows, _ in terms)
    return {name: sum(rows * found[name] for rows, found in terms) / total for name in terms[0][1]}
