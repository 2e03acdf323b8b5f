PYTHON ?= python3
BIN := .venv/bin
SMOL := hf:HuggingFaceTB/SmolLM2

.PHONY: all verifiers demo test lint bench

all: .venv/installed

# The first install compiles llama.cpp, which takes about ten minutes on two cores.
.venv/installed: pyproject.toml CMakeLists.txt $(wildcard native/*)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --editable '.[dev]'
	touch $@

# For tests/test_router.py. It pins an older openai and mcp than the other tests need, so it is kept apart.
verifiers: .venv/verifiers/installed

.venv/verifiers/installed: .venv/installed
	rm -rf $(@D)
	$(BIN)/pip install --quiet --no-warn-conflicts --target $(@D) "$$(grep -o 'verifiers>=[^"]*' pyproject.toml)"
	touch $@

demo: all
	rm -rf runs/demo
	$(BIN)/hive run examples/tasks.jsonl --out runs/demo --score \
		-m $(SMOL)-360M-Instruct --escalate-to $(SMOL)-1.7B-Instruct

test: all
	$(BIN)/pytest

lint: all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: all
	$(BIN)/pytest bench/test_gates.py $(OPTIONS)
