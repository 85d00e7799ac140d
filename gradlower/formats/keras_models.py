"""`train` and `infer` for a compiled Keras 3 model, from its own loss and optimiser."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

from gradlower.errors import InputError
from gradlower.formats.tensorflow_graphs import Signatures

_OWN_MODULE = "or write train and infer as the tf.functions of a tf.Module"


def keras_signatures(model: Any, batch_size: int | None) -> Signatures:
    _check(model)
    optimizer, inputs = _built_optimizer(model), _input_specs(model, batch_size)
    x_specs = _named("x", keras.tree.flatten(inputs), _names_in(inputs, getattr(model, "_inputs", None)))
    outputs: Any = None  # Their specs, once `infer` is traced.

    def predict(xs: Sequence[Any], training: bool) -> tuple[Any, Any]:
        x = keras.tree.pack_sequence_as(inputs, xs)
        return x, model(x, training=training) if model._call_has_training_arg else model(x)

    def infer(xs: Sequence[Any]) -> dict[str, Any]:
        nonlocal outputs
        with _TracingScope(model):
            _, predicted = predict(xs, training=False)
        outputs = keras.tree.map_structure(lambda y: tf.TensorSpec(y.shape, y.dtype), predicted)
        names = _names("output", _names_in(outputs, getattr(model, "_outputs", None)))
        return dict(zip(names, keras.tree.flatten(predicted), strict=True))

    def train(xs: Sequence[Any], ys: Sequence[Any]) -> dict[str, Any]:
        with tf.GradientTape() as tape, _TracingScope(model):
            x, predicted = predict(xs, training=True)
            labels = list(map(_shaped_like, keras.tree.flatten(predicted), ys))
            y = keras.tree.pack_sequence_as(outputs, labels) if labels else None
            loss = model._compute_loss(x=x, y=y, y_pred=predicted, training=True)
            scaled = optimizer.scale_loss(loss)
        optimizer.apply(tape.gradient(scaled, model.trainable_weights), model.trainable_weights)
        return {"loss": loss}

    traced_infer = tf.function(infer, autograph=False).get_concrete_function(x_specs)
    y_specs = _label_specs(model, outputs)
    traced_train = tf.function(train, autograph=False).get_concrete_function(x_specs, y_specs)
    functions = {"train": traced_train, "infer": traced_infer}
    return Signatures(functions, (model, optimizer), _variable_names(model, optimizer))


class _TracingScope(keras.StatelessScope):  # type: ignore[misc]
    """Keeps traced losses away from the caller's model, and metrics out of the program.

    Every other variable is assigned at once, as in `fit`. If an assignment waited, the gradient would
    flow through it: spectral normalisation, for one, would train differently.
    """

    def __init__(self, model: Any) -> None:
        super().__init__(collect_losses=True)
        self._model, self._of_layers = model, {id(variable) for _, variable in _layer_variables(model)}

    def _is_metric(self, variable: Any) -> bool:
        """Asked each time, because a loss makes its metrics when it is first called."""
        return id(variable) not in self._of_layers and id(variable) in map(id, self._model.metrics_variables)

    def get_current_value(self, variable: Any) -> Any:
        return tf.zeros(variable.shape, variable.dtype) if self._is_metric(variable) else variable._value

    def add_update(self, update: tuple[Any, Any]) -> None:
        variable, value = update
        if not self._is_metric(variable):
            variable._direct_assign(value)


def _shaped_like(output: Any, label: Any) -> Any:
    """LiteRT takes an input of any shape, and labels of shape [n] would broadcast against [n, 1]."""
    sizes = tf.shape(output)
    return tf.reshape(label, [sizes[axis] if n is None else n for axis, n in enumerate(label.shape)])


def _check(model: Any) -> None:
    if keras.backend.backend() != "tensorflow":
        raise InputError(
            f"this model runs on Keras's {keras.backend.backend()} backend; save it as a .keras file "
            "and compile that with KERAS_BACKEND=tensorflow"
        )
    if not model.built:
        raise InputError("the Keras model has no weights yet; give it a keras.Input, or call it once")
    if getattr(model, "optimizer", None) is None:
        raise InputError(
            "the Keras model has no optimiser; call model.compile(optimizer=..., loss=...) first"
        )
    if not model.trainable_weights:
        raise InputError("the Keras model has no trainable weights; set trainable = True on some layer")
    if type(model).train_step is not keras.Model.train_step:
        raise InputError(
            f"the Keras model has its own train_step; override compute_loss instead, {_OWN_MODULE}"
        )


def _built_optimizer(model: Any) -> Any:
    """Building adds variables to an optimiser, so that happens to a copy."""
    if model.optimizer.built:
        return model.optimizer
    strategy = tf.distribute.get_strategy()  # Refuses to be copied.
    optimizer = _copied(model.optimizer, {id(strategy): strategy})
    optimizer.build(model.trainable_weights)
    return optimizer


def _copied(optimizer: Any, memo: dict[int, Any]) -> Any:
    """Keras copies through the config, which loses weight-decay exclusions and refuses plain schedules."""
    twin = memo[id(optimizer)] = object.__new__(type(optimizer))
    for part in vars(optimizer).values():
        if isinstance(part, keras.Optimizer):
            _copied(part, memo)
    vars(twin).update(copy.deepcopy(vars(optimizer), memo))
    return twin


def _input_specs(model: Any, batch_size: int | None) -> Any:
    """TensorSpecs in the structure that the model is called with."""

    def spec(shape: Sequence[int | None], dtype: str) -> Any:
        if batch_size and shape[0] not in (None, batch_size):
            raise InputError(f"the model fixes its batch size at {shape[0]}, so it cannot be {batch_size}")
        return tf.TensorSpec([shape[0] or batch_size, *shape[1:]], dtype)

    graph = getattr(model, "_functional", None) or model
    if isinstance(graph, keras.Function):
        return keras.tree.map_structure(lambda x: spec(x.shape, x.dtype), graph.input)
    # A subclass remembers the shapes of its first call, whose batch size was an accident.
    shapes = (model.get_build_config() or {}).get("input_shape")
    if shapes is None:
        raise InputError(f"the Keras model's input shape is not known; call it once, {_OWN_MODULE}")
    return keras.tree.map_shape_structure(lambda shape: spec([None, *shape[1:]], model.input_dtype), shapes)


def _names_in(structure: Any, symbolic: Sequence[Any] | None) -> list[str]:
    """A name for each leaf: its key in a dict, else its layer's name, else its position."""
    paths = [path for path, _ in keras.tree.flatten_with_path(structure)]
    layers = [x._keras_history.operation.name for x in symbolic or ()]
    if isinstance(structure, dict) or len(set(layers)) != len(paths):
        return ["_".join(map(str, path)) for path in paths]
    return layers


def _names(stem: str, names: Sequence[str]) -> list[str]:
    return [stem] if len(names) == 1 else [f"{stem}_{name}" for name in names]


def _named(stem: str, specs: Sequence[Any], names: Sequence[str]) -> list[Any]:
    pairs = zip(_names(stem, names), specs, strict=True)
    return [tf.TensorSpec(spec.shape, spec.dtype, name) for name, spec in pairs]


def _label_specs(model: Any, outputs: Any) -> list[Any]:
    """Class numbers for a sparse loss; for any other, floats in the shape of the output."""
    if model.loss is None and type(model).compute_loss is keras.Model.compute_loss:
        return []
    names = _names_in(outputs, getattr(model, "_outputs", None))
    if isinstance(model.loss, dict) and model.loss.keys() <= set(names):
        losses = [model.loss.get(name) for name in names]
    elif len(losses := keras.tree.flatten(model.loss)) != len(names):
        losses = losses[:1] * len(names)
    specs = [
        tf.TensorSpec(y.shape[:-1], tf.int32) if _is_sparse(loss) else tf.TensorSpec(y.shape, tf.float32)
        for y, loss in zip(keras.tree.flatten(outputs), losses, strict=True)
    ]
    return _named("y", specs, names)


def _is_sparse(loss: Any) -> bool:
    loss = keras.losses.get(loss)
    return getattr(loss, "fn", loss) is keras.losses.sparse_categorical_crossentropy


def _layer_variables(layer: Any, prefix: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, Any]]:
    """Each variable once, under the names of the layers that lead to it.

    Keras's own `path` depends on how the model was built, and changes when it is saved and loaded.
    """
    seen = set(map(id, layer.metrics_variables)) if seen is None else seen
    for inner in layer.layers if isinstance(layer, keras.Model) else layer._layers:
        yield from _layer_variables(inner, f"{prefix}{inner.name}/", seen)
    is_stateful = isinstance(layer, keras.layers.RNN) and layer.stateful  # Keras does not list the states.
    for variable in [*layer.variables, *(keras.tree.flatten(layer.states) if is_stateful else ())]:
        if id(variable) not in seen:
            seen.add(id(variable))
            yield prefix + variable.name, variable


def _variable_names(model: Any, optimizer: Any) -> dict[int, str]:
    named = list(_layer_variables(model))
    # Keras calls a weight's slot in the optimiser `<path of the weight>_<slot>`, with `_` for `/`.
    stems = [(variable.path.replace("/", "_") + "_", name) for name, variable in named if variable.trainable]
    stems.sort(key=lambda pair: -len(pair[0]))
    for variable in optimizer.variables:
        slots = (
            f"{name}/{variable.name[len(stem) :]}" for stem, name in stems if variable.name.startswith(stem)
        )
        named.append((f"optimizer/{next(slots, variable.name)}", variable))
    return {id(variable.value.handle): name for name, variable in named}
