PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-loopback faults false-alarms lint

run: .venv/.run
	$(BIN)/npurig run -n auto --report out $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

# The real CANN backend on stand-in libraries, as several chips and releases.
# A 950 has the graph route with CANN 9.3, and not with 9.0.
LOOPBACK := $(BIN)/npurig run --device loopback -n 2
test-loopback: .venv/.dev
	NPURIG_LOOPBACK_CANN=8.1 $(LOOPBACK) --soc 910B contract
	NPURIG_LOOPBACK_CANN=9.0 $(LOOPBACK) --soc 910B contract kernel_loading
	NPURIG_LOOPBACK_CANN=9.0 $(LOOPBACK) --soc 950 contract embedding
	NPURIG_LOOPBACK_CANN=9.3 $(LOOPBACK) --soc 950 contract
	NPURIG_LOOPBACK_CANN=9.3 $(LOOPBACK) --soc 950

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
