"""`train` and `infer` for a compiled Keras 3 model, from its own loss and optimiser."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import keras
import tensorflow as tf

from gradlower.dialects.functions import Interface
from gradlower.errors import InputError
from gradlower.frontends.keras import inputs as keras_inputs
from gradlower.frontends.keras.examples import Example
from gradlower.frontends.keras.guesses import WAY_OUT, noting_guesses
from gradlower.frontends.keras.inputs import Label, best_guess, described, names_of
from gradlower.frontends.request import Request
from gradlower.frontends.tensorflow.graphs import Signatures

_OWN_MODULE = "or write train and infer as the tf.functions of a tf.Module"
_ONLY_INFER = 'or compile only the signature "infer"'
# A guess is tried at a batch size that is unlikely to equal another size, and that splits evenly.
_PROBE_BATCH_SIZE = 2520


def keras_signatures(model: Any, request: Request) -> Signatures:
    _check_backend()
    signature = request.signature
    tracer = _Tracer(model, request.batch_sizes.of("train"), Example(request.example))
    if signature != "infer":
        with noting_guesses(tracer.notices):
            tracer.add_training()
    else:
        notices = list(tracer.notices)
        # `set_weights` then takes the checkpoints of the model's training file, if it can have one.
        with suppress(Exception):
            tracer.add_training()
        tracer.notices = notices
    if "finalize" in tracer.functions and signature in (None, "train"):
        advice = "leave out --signature to get" if signature else "end your training with"
        tracer.notices.append(
            f"fit ends by swapping in the averages of use_ema; {advice} the signature 'finalize'"
        )
    return Signatures(
        {key: tracer.functions[key] for key in ("train", "infer", "finalize") if key in tracer.functions},
        (model, tracer.optimizer),
        _variable_names(model, tracer.optimizer),
        tracer.interfaces,
        {layer.name for layer in model._flatten_layers(include_self=False)},
        tracer.notices,
    )


def _traced(function: Callable[..., Any], *specs: Any) -> Any:
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def _with_fixed_batch(specs: Sequence[Any]) -> list[Any]:
    """An unknown batch size would broadcast against anything."""
    return [
        tf.TensorSpec([n or _PROBE_BATCH_SIZE for n in x.shape[:1]] + list(x.shape[1:]), x.dtype)
        for x in specs
    ]


class _Tracer:
    """Traces `infer` at once, and the other signatures on demand."""

    def __init__(self, model: Any, batch_size: int | None, example: Example) -> None:
        self._model, self._example = model, example
        self.optimizer: Any = None
        self.notices: list[str] = []
        if not model.built:
            keras_inputs.build(model, example, batch_size)
        self._inputs = keras_inputs.input_structure(model, example)
        self._x_names = names_of("x", self._inputs, getattr(model, "_inputs", None))
        self._x_examples = example.specs("x", self._x_names)
        self._x_specs = self._input_specs(batch_size)
        self.functions = {"infer": _traced(self._infer, self._x_specs)}
        self.interfaces = dict[str, Interface]()
        if type(model).predict_step is not keras.Model.predict_step:
            self.notices.append("the model's predict_step is left out: infer gives what its call gives")

    def _predict(self, xs: Sequence[Any], training: bool) -> tuple[Any, Any]:
        x, model = keras.tree.pack_sequence_as(self._inputs, xs), self._model
        return x, model(x, training=training) if model._call_has_training_arg else model(x)

    def _infer(self, xs: Sequence[Any]) -> dict[str, Any]:
        with _TracingScope(self._model):
            _, predicted = self._predict(xs, training=False)
        self._outputs = keras.tree.map_structure(lambda y: tf.TensorSpec(y.shape, y.dtype), predicted)
        names = names_of("output", self._outputs, getattr(self._model, "_outputs", None))
        return dict(zip(names, keras.tree.flatten(predicted), strict=True))

    def _loss(self, xs: Sequence[Any], ys: Sequence[Any], labels: Sequence[Label] = ()) -> Any:
        with _TracingScope(self._model):
            x, predicted = self._predict(xs, training=True)
            shaped = list(map(_shaped_like, keras.tree.flatten(predicted), ys, labels)) or ys
            y = keras.tree.pack_sequence_as(self._outputs, shaped) if ys else None
            return self._model._compute_loss(x=x, y=y, y_pred=predicted, training=True)

    def _input_specs(self, batch_size: int | None) -> list[Any]:
        leaves = zip(self._x_names, keras.tree.flatten(self._inputs), strict=True)
        specs = [
            keras_inputs.input_spec(name, own, [batch[index] for batch in self._x_examples], batch_size)
            for index, (name, own) in enumerate(leaves)
        ]
        if self._x_examples or keras_inputs.is_declared(self._model):
            return specs
        options = [(x, tf.TensorSpec(x.shape, tf.int32, x.name)) for x in specs]
        choice = best_guess(options, lambda xs: _traced(self._infer, xs))
        specs = [pair[index] for pair, index in zip(options, choice, strict=True)]
        if uncertain := [x for x in specs if x.dtype.is_integer or x.shape.rank > 2]:
            self.notices.append(
                f"the model declares no input, so its first call gives {described(uncertain)}; "
                f"for other types or sizes, {WAY_OUT}, and for a size that varies, two"
            )
        return specs

    def _labels(self) -> list[Label]:
        model, outputs = self._model, keras.tree.flatten(self._outputs)
        has_own_loss = type(model).compute_loss is not keras.Model.compute_loss
        names = names_of("y", self._outputs, getattr(model, "_outputs", None))
        takes_labels = model.loss is not None or has_own_loss
        self._example.check_names(self._x_names + names * takes_labels)
        if not takes_labels:
            return []
        if batches := self._example.specs("y", names):
            return self._example_labels(batches, outputs)
        options = keras_inputs.label_options(model, outputs, names)
        losses = [loss for loss in keras.tree.flatten(model.loss) if loss is not None]
        if not has_own_loss and all(map(keras_inputs.keras_loss_name, losses)):
            if free := [label.spec for (label,) in options if not label.follows_output]:
                self.notices.append(f"train has {described(free)}; to fix the labels' length, {WAY_OUT}")
            return [label for (label,) in options]
        choice = best_guess(
            [[label.spec for label in labels] for labels in options],
            lambda ys: _traced(self._loss, _with_fixed_batch(self._x_specs), _with_fixed_batch(ys)),
        )
        labels = [labels[index] for labels, index in zip(options, choice, strict=True)]
        guess = described([label.spec for label in labels])
        self.notices.append(
            f"the loss does not say what labels it takes, so train has {guess}; for others, {WAY_OUT}"
        )
        return labels

    def _example_labels(self, batches: Sequence[Sequence[Any]], outputs: Sequence[Any]) -> list[Label]:
        def outputs_after_loss(xs: Sequence[Any], ys: Sequence[Any]) -> Any:
            self._loss(xs, ys)  # At known sizes, labels that do not fit fail here and not on the device.
            with _TracingScope(self._model):
                return keras.tree.flatten(self._predict(xs, training=False)[1])

        pairs = zip(self._x_examples, batches, strict=True)
        results = [_traced(outputs_after_loss, xs, ys).structured_outputs for xs, ys in pairs]
        rows = self._x_specs[0].shape[0]
        return [
            keras_inputs.example_label([ys[at] for ys in batches], [x[at] for x in results], output, rows)
            for at, output in enumerate(outputs)
        ]

    def add_training(self) -> None:
        model, weights = self._model, self._model.trainable_weights
        _check_trainable(model)
        optimizer, labels = _built_optimizer(model), self._labels()

        def train(xs: Sequence[Any], ys: Sequence[Any]) -> dict[str, Any]:
            with tf.GradientTape() as tape:
                loss = self._loss(xs, ys, labels)
                scaled = optimizer.scale_loss(loss)
            optimizer.apply_gradients(zip(tape.gradient(scaled, weights), weights, strict=True))
            return {"loss": loss}

        def finalize() -> dict[str, Any]:
            before = list(map(tf.convert_to_tensor, weights))
            optimizer.finalize_variable_values(weights)
            for weight, value in zip(weights, before, strict=True):  # The averages start as zeros.
                weight.assign(tf.where(optimizer.iterations > 0, weight, value))
            return {}

        self.functions["train"] = _traced(train, self._x_specs, [label.spec for label in labels])
        self.optimizer = optimizer
        self.interfaces["train"] = _training_interface(len(self._x_specs), labels)
        if _traced(lambda: optimizer.finalize_variable_values(weights)).captured_inputs:
            self.functions["finalize"] = _traced(finalize)
            self.interfaces["finalize"] = Interface(is_last=True)
        self.notices += _dropped_settings(model)


def _training_interface(input_count: int, labels: Sequence[Label]) -> Interface:
    same_rows, any_shape = list(range(input_count)), []
    for position, label in enumerate(labels, input_count):
        if not label.follows_output:
            same_rows.append(position)
        elif not label.spec.shape.is_fully_defined():
            any_shape.append(position)
    return Interface(same_rows, any_shape)


def _dropped_settings(model: Any) -> Iterator[str]:
    """The loss, its weights and all of the optimiser's settings are traced; the rest of `compile` is not."""
    compiled = model._compile_metrics
    settings = {
        "metrics": compiled and compiled._user_metrics,
        "weighted_metrics": compiled and compiled._user_weighted_metrics,
        "compute_metrics": type(model).compute_metrics is not keras.Model.compute_metrics,
        "the layers' metrics": any(layer._metrics for layer in model._flatten_layers()),
    }
    if dropped := [name for name, is_set in settings.items() if is_set]:
        yield f"left out {' and '.join(dropped)}: train gives only the loss, so measure infer's output"
    if model.steps_per_execution != 1:
        yield "left out steps_per_execution: each call of train takes one step"
    if model.run_eagerly:
        yield "left out run_eagerly: the model's Python code ran once, when it was traced"
    if model.jit_compile and not model._resolve_auto_jit_compile():
        yield "left out jit_compile: the file does not use XLA"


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


def _shaped_like(output: Any, y: Any, label: Label) -> Any:
    """LiteRT takes an input of any shape, and labels of shape [n] would broadcast against [n, 1]."""
    if not label.follows_output or y.shape.is_fully_defined():
        return y
    sizes = [tf.shape(output)[axis] if n is None else n for axis, n in enumerate(y.shape)]
    # Reversing no axis keeps TensorFlow from merging this reshape, which counts the labels, with a later one.
    return tf.reverse(tf.reshape(y, sizes), tf.constant([], tf.int32))


def _check_backend() -> None:
    if keras.backend.backend() != "tensorflow":
        raise InputError(
            f"this model runs on Keras's {keras.backend.backend()} backend; save it as a .keras file "
            "and compile that with KERAS_BACKEND=tensorflow"
        )


def _check_trainable(model: Any) -> None:
    if getattr(model, "optimizer", None) is None:
        raise InputError(
            f"the Keras model has no optimiser; call model.compile(optimizer, loss) first, {_ONLY_INFER}"
        )
    if not model.trainable_weights:
        raise InputError(
            f"the Keras model has no trainable weights; set trainable = True on some layer, {_ONLY_INFER}"
        )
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
    for variable in optimizer.variables if optimizer else ():
        slots = (
            f"{name}/{variable.name[len(stem) :]}" for stem, name in stems if variable.name.startswith(stem)
        )
        named.append((f"optimizer/{next(slots, variable.name)}", variable))
    return {id(variable.value.handle): name for name, variable in named}
