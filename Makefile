PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: quickstart test lint gpaw schemas

quickstart: .venv/.installed
	$(BIN)/perovflow run workflows/quickstart.yaml

# The tests start Python thousands of times, so its sources are compiled first.
test: .venv/.developer
	$(BIN)/python -m compileall -q perovflow tests/support
	$(BIN)/pytest -q --numprocesses 3 --dist loadgroup

lint: .venv/.developer
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs a C++ compiler.
gpaw: .venv/.installed
	$(INSTALL) --editable '.[gpaw]'

schemas: .venv/.installed
	$(BIN)/python stores/schemas/generate.py
	$(BIN)/python docs/generate.py

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "perovflow needs Python 3.11 or newer: try make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo "Installing into .venv; the first time takes a few minutes."
	$(INSTALL) torch
	$(INSTALL) --editable .
	touch $@

.venv/.developer: .venv/.installed
	$(INSTALL) --editable '.[cluster,explain,sqs,dev]'
	touch $@
