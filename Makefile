PYTHON ?= python3
BIN := .venv/bin
# The tests start dozens of interpreters, each of which would compile the package's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test

demo: .venv/base
	$(BIN)/python -m funcgrad

test: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto --dist worksteal

docs: .venv/docs
	$(BIN)/mkdocs build --strict

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/dev: .venv/base
	$(BIN)/pip install -q -e '.[dev]'
	touch $@

.venv/docs: .venv/base
	$(BIN)/pip install -q -e '.[docs]'
	touch $@
