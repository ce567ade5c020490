PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test

demo: .venv/base
	$(BIN)/python -m funcgrad

test: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/dev: .venv/base
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
