PYTHON ?= python3
BIN := .venv/bin

.PHONY: test lint demo bench clean

test: .venv/.dev
	$(BIN)/lit --succinct --verbose lit_tests
	$(BIN)/pytest -q -n auto

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict

demo: .venv/.demo
	$(BIN)/python examples/digits/train.py
	$(BIN)/python examples/cnn_demo.py

bench: .venv/.bench
	$(BIN)/python benchmarks/dense_step.py
	$(BIN)/python benchmarks/training_steps.py
	$(BIN)/python benchmarks/long_sequences.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/mobilenet.py

# Each stamp stands for one of the extras in pyproject.toml.
.venv/.%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	$(BIN)/python -m compileall -q gradlower
	touch $@

clean:
	rm -rf .venv build *.egg-info
