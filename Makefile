# Each target installs what it needs into .venv. `make help` lists the targets.

PYTHON ?= python3
# An existing environment to run in instead of .venv. Nothing is installed into it.
USE_ENV ?=
WORKERS ?= 2
# Set it to build the site without its Internals section, which is two thirds of the pages.
BRIEF ?=

QUARTO_VERSION := 1.9.38
BIN := $(or $(USE_ENV),.venv)/bin
# Few of the installed modules are ever imported, so each is compiled when it is first used.
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --no-compile -q \
	-c constraints.txt -e
EXPLAIN_FAILURE := sh scripts/explain_install.sh $(BIN)/python
unexport PYTHONDONTWRITEBYTECODE
# Processes that run side by side slow each other many times over unless each keeps to one thread.
ONE_THREAD := OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 NUMBA_NUM_THREADS=1
# The stamp file that stands for an installed set of packages.
needs = $(if $(USE_ENV),,.venv/.installed-$(1))

export PATH := $(shell cd "$(dir $(BIN))" 2>/dev/null && pwd || echo "$(CURDIR)/.venv")/bin:$(PATH):$(CURDIR)/.tools/bin
export PYTHONPATH := $(CURDIR)

.PHONY: help demo lab install test test-notebooks test-pytest test-slow lint export check-export docs readme \
	check-readme check-outputs quarto clean
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-15s %s\n", $$1, $$2}' Makefile

demo: $(call needs,library) ## Compare the learners on handwritten digits
	$(BIN)/bayescl demo

lab: $(call needs,tutorials) ## Open the notebooks in JupyterLab
	$(BIN)/jupyter lab nbs

install: $(call needs,dev) ## Install the development tools into .venv

test: test-notebooks test-pytest ## Run every notebook, then all but the slow tests

test-notebooks: $(call needs,dev) ## Run every notebook; the downloads, from an empty folder
	$(ONE_THREAD) $(BIN)/python -m scripts.run_downloads --workers $(WORKERS)
	$(ONE_THREAD) $(BIN)/nbdev-test --n-workers $(WORKERS) --file-re '^(index|api|benchmarks)\.ipynb$$'
	$(ONE_THREAD) $(BIN)/nbdev-test --n-workers $(WORKERS) nbs/reference
	$(ONE_THREAD) $(BIN)/nbdev-test --n-workers $(WORKERS) nbs/results

test-pytest: $(call needs,dev) ## Run pytest, without the slow tests
	$(ONE_THREAD) $(BIN)/python -m pytest -q -n $(WORKERS) --dist worksteal -m "not slow"

test-slow: $(call needs,dev) ## Run the slow tests, which download the default backbones
	$(ONE_THREAD) $(BIN)/python -m pytest -q -n $(WORKERS) --dist worksteal -m slow

lint: $(call needs,dev) ## Check style with ruff and types with mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

export: $(call needs,dev) ## Format and clean the notebooks, and export the modules
	$(BIN)/ruff check -q --select I --fix nbs
	$(BIN)/ruff format -q nbs
	$(BIN)/python -m scripts.name_kernel
	$(BIN)/nbdev-clean
	$(BIN)/nbdev-export

check-export: $(call needs,dev) ## Check that the modules match the notebooks
	$(BIN)/python -m scripts.check_export

check-outputs: $(call needs,dev) ## Check that the results pages show what their code prints
	$(ONE_THREAD) $(BIN)/python -m scripts.check_outputs

docs: $(call needs,dev) quarto ## Build the site in _docs and check it (needs Quarto and npm)
	$(ONE_THREAD) $(BIN)/python -m scripts.build_site --workers $(WORKERS) $(if $(BRIEF),--brief)
	$(BIN)/python -m scripts.check_site _docs

readme: $(call needs,dev) quarto ## Write README.md from nbs/index.ipynb (needs Quarto)
	$(BIN)/python -m scripts.build_readme

check-readme: $(call needs,dev) quarto ## Check that README.md matches nbs/index.ipynb
	$(BIN)/python -m scripts.build_readme --check

clean: ## Remove .venv, the site and the caches
	rm -rf .venv .tools _docs _proc dist .hypothesis .mypy_cache .pytest_cache .ruff_cache

quarto:
	@sh scripts/ensure_quarto.sh $(QUARTO_VERSION)

.venv/.created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "bayescl needs Python 3.11 or newer, but '$(PYTHON) --version' says: $$($(PYTHON) --version 2>&1)"; \
		echo "Name another interpreter, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; exit 1; } >&2
	$(PYTHON) -m venv .venv
	@touch $@

.venv/.installed-library: pyproject.toml constraints.txt .venv/.created
	@echo "Installing bayescl into .venv. The first time, this takes a few minutes."
	$(INSTALL) . || $(EXPLAIN_FAILURE)
	@touch $@

.venv/.installed-%: pyproject.toml constraints.txt .venv/.created
	@echo "Installing bayescl[$*] into .venv. The first time, this takes a few minutes."
	$(INSTALL) '.[$*]' || $(EXPLAIN_FAILURE)
	@touch $@ .venv/.installed-library
