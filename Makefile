PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-loopback faults false-alarms lint

run: .venv/.run
	$(BIN)/npurig run -n auto --report out $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n auto $(ARGS)

# The real CANN backend on stand-in libraries, in both of CANN's layouts. It needs a C compiler.
test-loopback: .venv/.dev
	$(BIN)/npurig run contract --device loopback
	NPURIG_LOOPBACK_CANN=8.1 $(BIN)/npurig run contract --device loopback --soc 910B
	$(BIN)/npurig run --device loopback -n 2

faults: .venv/.dev
	$(BIN)/python tests/faults/plant.py $(ARGS)

false-alarms: .venv/.dev
	$(BIN)/python tests/faults/false_alarms.py $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[dev]'
	touch $@ .venv/.run
