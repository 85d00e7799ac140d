"""Traces a Keras model's code without changing the model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.common import global_state
from keras.src.backend.common.variables import initialize_all_variables
from tensorflow.python.ops.resource_variable_ops import default_variable_creator_v2

from gradlower.frontends.keras.variables import layer_variables

# A guess is tried at a batch size that is unlikely to equal another size, and that splits evenly.
_PROBE_BATCH_SIZE = 2520
_FRESH_METRIC = "gradlower_fresh_metric"  # Names the op that gives a metric's state at the start of a step.


def traced(function: Callable[..., Any], *specs: Any) -> Any:
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def with_fixed_batch(specs: Sequence[Any]) -> list[Any]:
    """An unknown batch size would broadcast against anything."""
    return [
        tf.TensorSpec([n or _PROBE_BATCH_SIZE for n in x.shape[:1]] + list(x.shape[1:]), x.dtype)
        for x in specs
    ]


def used_inputs(function: Any) -> list[bool]:
    """For each input of a concrete function, whether a result or an effect depends on it."""
    needed = _needed_by([*(x.op for x in function.outputs), *function.graph.control_outputs], function.graph)
    return [x.op in needed for x in function.inputs[: len(function.inputs) - len(function.captured_inputs)]]


def learns_from_metrics(function: Any) -> bool:
    """Whether an effect of a concrete function depends on what a metric held before the call."""
    return any(_FRESH_METRIC in op.name for op in _needed_by(function.graph.control_outputs, function.graph))


def _needed_by(goals: Iterable[Any], graph: Any) -> set[Any]:
    needed = set(goals)
    for op in reversed(graph.get_operations()):
        if op in needed:
            needed.update(x.op for x in op.inputs)
    return needed


def overrides(model: Any, method: str) -> bool:
    function = getattr(model, method)
    return getattr(function, "__func__", function) is not getattr(keras.Model, method)


@contextmanager
def tracing(model: Any, *, measures: bool = False, is_read_only: bool = False) -> Iterator[None]:
    """With `measures`, the metrics start afresh and hold what this trace adds. Otherwise they are zeros."""
    with (
        _spare_loss_and_metrics(model),
        _restoring_trainable(model),
        _Scope(model, measures, is_read_only) as scope,
    ):
        if measures:
            model.reset_metrics()
            compiled = model._compile_metrics
            given = (compiled._user_metrics, compiled._user_weighted_metrics) if compiled else ()
            for metric in keras.tree.flatten(given):  # The model lists these only after their first update.
                if isinstance(metric, keras.Metric):
                    metric.reset_state()
            scope.state_mapping = {k: tf.identity(x, _FRESH_METRIC) for k, x in scope.state_mapping.items()}
        yield


@contextmanager
def _spare_loss_and_metrics(model: Any) -> Iterator[None]:
    """Both adapt for good to the first labels that they see, which may be a wrong guess."""
    loss, metrics, fields = model._compile_loss, model._compile_metrics, vars(model)
    if loss is not None and not loss.built:
        given = loss._user_loss, loss._user_loss_weights
        fields["_compile_loss"] = type(loss)(*given, output_names=loss.output_names)
    if metrics is not None and not metrics.built:
        given = metrics._user_metrics, metrics._user_weighted_metrics
        fields["_compile_metrics"] = type(metrics)(*given, output_names=metrics.output_names)
    try:
        yield
    finally:
        fields.update(_compile_loss=loss, _compile_metrics=metrics)


@contextmanager
def _restoring_trainable(model: Any) -> Iterator[None]:
    """A GAN's step may freeze and thaw its parts."""
    flags = [(x, x._trainable) for x in (*model._flatten_layers(), *model.weights)]
    try:
        yield
    finally:
        for owner, flag in flags:
            owner._trainable = flag


class _Scope(keras.StatelessScope):  # type: ignore[misc]
    """Keeps traced losses away from the caller's model, and the metrics' variables out of the program.

    Every other variable is assigned at once, as in `fit`. If an assignment waited, the gradient would
    flow through it: spectral normalisation, for one, would train differently.
    """

    def __init__(self, model: Any, measures: bool, is_read_only: bool) -> None:
        super().__init__(collect_losses=True, initialize_variables=False)
        self._model, self._of_layers = model, {id(variable) for _, variable in layer_variables(model)}
        self._measures, self._is_read_only = measures, is_read_only

    def _is_metric(self, variable: Any) -> bool:
        """Asked each time, because a loss makes its metrics when it is first called."""
        return id(variable) not in self._of_layers and (
            variable.synchronization == "on_read" or id(variable) in map(id, self._model.metrics_variables)
        )

    def get_current_value(self, variable: Any) -> Any:
        if (updated := super().get_current_value(variable)) is not None:
            return updated
        if not self._is_metric(variable):
            return _stored(variable)
        return (variable._initializer or tf.zeros)(variable.shape, dtype=variable.dtype)

    def add_update(self, update: tuple[Any, Any]) -> None:
        variable, value = update
        if not self._is_metric(variable) and not self._is_read_only:
            _stored(variable).assign(tf.cast(value, variable.dtype))
        elif self._measures:
            super().add_update(update)

    def __exit__(self, *details: object) -> None:
        super().__exit__(*details)
        _initialize_variables()


def _stored(variable: Any) -> Any:
    """Keras would give a variable that is made in a scope, such as a slot, no value until that ends."""
    if variable._value is None:
        _initialize_variables()
    return variable._value


def _initialize_variables() -> None:
    """Out of sight of `tf.function`, which would trace once more, and then forbid new variables."""
    scope = global_state.get_global_attribute("stateless_scope")
    global_state.set_global_attribute("stateless_scope", None)
    try:
        with tf.variable_creator_scope(lambda _, **settings: default_variable_creator_v2(**settings)):
            initialize_all_variables()
    finally:
        global_state.set_global_attribute("stateless_scope", scope)
