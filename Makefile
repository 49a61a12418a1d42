PYTHON ?= python3
BIN := .venv/bin

PYTEST := pytest -q -n auto --maxprocesses 4 --dist loadfile

# Many tests start a process. Without cached bytecode, each would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest lint

demo: .venv/installed
	$(BIN)/valtiming detect examples/dialogue-ja.opus --segments examples/dialogue-ja.csv

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/$(PYTEST)

# The same tests at the lowest version that pyproject.toml allows of each dependency. torch stays at its pin.
test-lowest: .venv/installed-dev
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/pip install -q --no-compile -c constraints.txt torch
	$(BIN)/uv pip install -q --python .venv-lowest --resolution lowest-direct -c constraints.txt -e '.[dev]'
	OMP_NUM_THREADS=1 .venv-lowest/bin/$(PYTEST)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --no-compile -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --no-compile -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed
