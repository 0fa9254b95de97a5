PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test test-all test-unit format lint typecheck benchmark schema openapi surface stored constraints sandbox install

demo: install sandbox
	@$(BIN)/fleet-rlm demo

# The quick set, or every test that is free to run. Each core is handed one test at a time, so they finish together.
test test-all: install sandbox
	@$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest -q -rfEs -n auto --maxschedchunk=1 $(THOROUGH) $(TEST_FLAGS)

test-all: THOROUGH := --thorough

test-unit: install
	$(BIN)/python -m pytest -q tests/unit

format: install
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-logo

typecheck: install
	$(BIN)/mypy

benchmark: install sandbox
	$(BIN)/python benchmarks/run_all.py $(ONLY)

schema: install
	$(BIN)/python -c 'from fleet_rlm.domain.handoff import schema_text; print(schema_text())' > docs/handoff.schema.json

openapi: install
	$(BIN)/python -c 'from fleet_rlm.api.app import specification; print(specification(), end="")' > openapi.yaml

surface: install
	PYTHONPATH=tests $(BIN)/python -m support.surface

stored: install sandbox
	PYTHONPATH=tests $(BIN)/python -m support.stored

# Pins what is installed now, by name and version alone.
constraints: install
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

sandbox:
	@sh scripts/install-bubblewrap.sh

install: $(INSTALLED)

# A read-only .venv is the one that fleet-rlm lends a sandbox when it works on this repository.
$(INSTALLED): pyproject.toml constraints.txt
	@if [ ! -d .venv ] || [ -w .venv ]; then PYTHON="$(PYTHON)" sh .factory/init.sh && touch $@; fi
