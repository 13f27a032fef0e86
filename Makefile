# make run [ARGS="--config.seed=1"]   trains the default job
# make test                           runs the quick tests, in under 5 minutes on 2 cores
# make test-slow                      runs the rest: kills, hosts, examples, presets, long trainings
# make lint                           checks style, types, import layers and scripts (needs shellcheck)
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# In the default mode, a checkout named mcm hides the package from commands run in its parent.
INSTALL := $(BIN)/pip install --quiet --config-settings editable_mode=compat --editable

# Spare BLAS threads would spin on the cores that the other test process needs.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=2 --dist=worksteal

.PHONY: run test test-slow lint

run: $(VENV)/.installed
	$(BIN)/python -m mcm.main --config=configs/alg1.py $(ARGS)

test: $(VENV)/.installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/.installed-dev
	$(PYTEST) -m slow $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	shellcheck launch/*.sh scripts/*.sh .ci/run

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/.installed

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("mcm needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

# make docs                           builds the manual and the reference into build/site
.PHONY: docs

docs: $(VENV)/.installed-docs
	$(BIN)/python -m mkdocs build
	@echo "Open build/site/index.html"

$(VENV)/.installed-docs: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[docs]'
	touch $@ $(VENV)/.installed
