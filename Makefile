PYTHON ?= python3
BIN := .venv/bin

# What docs/targets.md names as the oldest runtimes.
OLDEST := ai-edge-litert==1.4.0 tflite-micro==0.dev20250903221919
OLDEST_TESTS := patterns/test_ops patterns/test_micro_ops patterns/test_kernel_limits \
	backends/tflite/test_long_sums backends/tflite/test_runtime_faults backends/tflite/test_whole_steps

.PHONY: test test-oldest lint demo firmware federated bench clean

test: .venv/.dev
	$(BIN)/lit --succinct --verbose lit_tests
	$(BIN)/pytest -q -rs -n auto --dist worksteal

# Today's environment compiles the files, and the other one runs them.
test-oldest: .venv/.dev .venv/oldest/.installed
	GRADLOWER_OLDEST_PYTHON=.venv/oldest/bin/python $(BIN)/pytest -q -n auto -k 'not interpreter_matches' \
		$(OLDEST_TESTS:%=tests/%.py)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict

demo: .venv/.demo
	$(BIN)/python examples/digits/train.py
	$(BIN)/python examples/cnn_demo.py

firmware: .venv/.demo
	$(BIN)/python examples/firmware/export.py build/firmware
	$(MAKE) -C examples/firmware

federated: .venv/.demo .venv/.flower
	$(BIN)/python examples/federated/prepare.py build/federated
	$(BIN)/python examples/federated/run.py build/federated

bench: .venv/.bench
	$(BIN)/python benchmarks/peers.py
	$(BIN)/python benchmarks/cortex_m.py
	$(BIN)/python benchmarks/dense_step.py
	$(BIN)/python benchmarks/training_steps.py
	$(BIN)/python benchmarks/long_sequences.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/large_weights.py
	$(BIN)/python benchmarks/mobilenet.py
	$(BIN)/python benchmarks/memory.py

# Each stamp stands for one of the extras in pyproject.toml.
.venv/.%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	$(BIN)/python -m compileall -q gradlower
	touch $@

# Without --no-deps, that Micro would bring TensorFlow, which it needs only for its file tools.
.venv/oldest/.installed: Makefile
	$(PYTHON) -m venv .venv/oldest
	.venv/oldest/bin/python -m pip install --quiet --no-deps $(OLDEST) flatbuffers numpy
	touch $@

clean:
	rm -rf .venv build *.egg-info
