PYTHON ?= python3
BIN := .venv/bin

CONDA := .venv/conda
CONDA_PYTHON ?= python
# The sandbox's and the checks' tests, and all that they import. They need neither llama.cpp nor hive's plugin.
CONDA_TESTS := tests/sandbox $(foreach name,replies answers numbers json,tests/kinds/test_$(name).py) \
	tests/checks/test_arithmetic.py tests/checks/test_own_checks.py tests/core/test_thinking.py
CONDA_NEEDS := cffi hypothesis jinja2 jsonschema jsonschema-rs numpy pydantic pydantic-monty pytest \
	pytest-timeout safetensors

.PHONY: all verifiers demo test test-conda lint bench

all: .venv/installed

# The first install compiles llama.cpp, which takes 5 to 10 minutes on two cores.
.venv/installed: export CMAKE_ARGS += "-DCMAKE_PROJECT_llama.cpp_INCLUDE=$(abspath native/lean.cmake)"
.venv/installed: pyproject.toml CMakeLists.txt $(wildcard native/*)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --editable '.[dev]'
	touch $@

# For tests/offline/test_router.py. It pins an older openai and mcp than the other tests need, so it is kept apart.
verifiers: .venv/verifiers/installed

.venv/verifiers/installed: .venv/installed
	rm -rf $(@D)
	$(BIN)/pip install --quiet --no-warn-conflicts --target $(@D) $$(grep '^verifiers = ' pyproject.toml | cut -d '"' -f 2,4 --output-delimiter ' ')
	touch $@

demo: all
	rm -rf runs/demo
	$(BIN)/python examples/takeover.py runs/demo/calls
	$(BIN)/hive store runs/demo/calls
	$(BIN)/hive learn examples/tickets.csv --precision 0.9 --out runs/demo/tickets
	$(BIN)/hive run examples/inbox.csv --routine runs/demo/tickets --out runs/demo/sorted

test: all
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# On conda-forge's newest Python, or on another: make test-conda CONDA_PYTHON=python=3.13
test-conda: $(CONDA)/installed-$(subst =,,$(CONDA_PYTHON))
	$(CONDA)/bin/pytest -p no:hive $(CONDA_TESTS)

$(CONDA)/installed-%: Makefile pyproject.toml CMakeLists.txt $(wildcard native/*)
	rm -rf $(CONDA)
	micromamba create --yes --quiet --prefix "$(abspath $(CONDA))" --override-channels -c conda-forge '$(CONDA_PYTHON)' pip
	$(CONDA)/bin/pip install --quiet $(CONDA_NEEDS)
	$(CONDA)/bin/pip install --quiet --no-deps --editable .
	touch $@

lint: all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: all
	$(BIN)/pytest bench/test_gates.py $(OPTIONS)
