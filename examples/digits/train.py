"""Compiles step.mlir and trains it on scikit-learn's digits in stock LiteRT, with no TensorFlow."""

from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import gradlower

BATCH, EPOCHS = 32, 15

step = Interpreter(
    model_content=gradlower.compile(Path(__file__).with_name("step.mlir"))
).get_signature_runner()

digits = load_digits()
images, labels = (digits.data / 16).astype(np.float32), digits.target.astype(np.int32)
train_x, test_x, train_y, test_y = train_test_split(images, labels, test_size=11 * BATCH, random_state=0)

rng = np.random.default_rng(0)
shapes = {"w1": (64, 64), "b1": (64,), "w2": (64, 10), "b2": (10,)}
weights = {name: rng.normal(0, 0.15, shape).astype(np.float32) for name, shape in shapes.items()}


def run(x, y):
    """The loss, the logits and the updated weights."""
    outputs = step(images=x, labels=y, **weights)
    loss, logits, *updated = (outputs[f"output_{i}"] for i in range(len(outputs)))
    return loss, logits, dict(zip(weights, updated, strict=True))


for epoch in range(1, EPOCHS + 1):
    losses = []
    for batch in rng.permutation(len(train_x))[: len(train_x) // BATCH * BATCH].reshape(-1, BATCH):
        loss, _, weights = run(train_x[batch], train_y[batch])
        losses.append(loss)
    print(f"epoch {epoch:2}  loss {np.mean(losses):.4f}")

test_batches = np.arange(len(test_x)).reshape(-1, BATCH)
logits = np.concatenate([run(test_x[batch], test_y[batch])[1] for batch in test_batches])
print(f"test accuracy {np.mean(logits.argmax(1) == test_y):.1%}")
