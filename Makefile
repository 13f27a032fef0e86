# make run [ARGS="--config.seed=1"]   trains the default job
# make test [SLOW=1]                  runs the quick tests, or with SLOW=1 all of them
# make test-slow                      runs the rest: kills, hosts, examples, presets, long trainings
# make lint                           checks style, types, import layers and scripts (needs shellcheck)
# make check-release                  checks PyTorch's benchmark, both installs and the newest JAX
PYTHON ?= python3
# The newest JAX needs a newer Python than mcm does. NEWEST_VENV may name an environment to keep.
NEWEST_PYTHON ?= python3.13
VENV ?= .venv
BIN := $(VENV)/bin
# In the default mode, a checkout named mcm hides the package from commands run in its parent.
INSTALL := $(BIN)/pip install --quiet --config-settings editable_mode=compat --editable

# Spare BLAS threads would spin on the cores that the other test process needs.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=2 --dist=worksteal
IN_SCRATCH = scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT &&

.PHONY: run test test-slow lint check-release check-rival check-install check-newest

run: $(VENV)/.installed
	$(BIN)/python -m mcm.main --config=configs/alg1.py $(ARGS)

test: $(VENV)/.installed-dev
	$(PYTEST) $(if $(SLOW),,-m "not slow") $(ARGS)

test-slow: $(VENV)/.installed-dev
	$(PYTEST) -m slow $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	shellcheck launch/*.sh scripts/*.sh .ci/run

check-release: check-rival check-install check-newest

# PyTorch stays out of the environment, so that the tests go on showing that mcm does not need it.
check-rival: $(VENV)/.installed-dev
	$(IN_SCRATCH) $(BIN)/pip install --quiet --target="$$scratch/rival" torch==2.13.0 && \
	JAX_DISABLE_MOST_OPTIMIZATIONS=1 PYTHONPATH="$$scratch/rival" \
	$(BIN)/python -m benchmarks.accelerator --quick --json="$$scratch/accelerator.json"

# The git URL is that of the last commit. One whole job is enough, so the second is cut short.
check-install:
	PYTHON=$(PYTHON) scripts/check_install.sh wheel
	PYTHON=$(PYTHON) JAX_DISABLE_MOST_OPTIMIZATIONS=1 scripts/check_install.sh git \
	--config.k1=2 --config.num_seeds=1 --config.train.steps=3

check-newest:
	$(IN_SCRATCH) PYENV_VERSION=$(NEWEST_PYTHON:python%=%) \
	$(MAKE) test PYTHON=$(NEWEST_PYTHON) VENV=$(or $(NEWEST_VENV),"$$scratch/venv")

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
