# Every target sets up what it needs in .venv. Only Python 3.11 or newer and make are needed.

PYTHON ?= python3
ARGS ?= --framework torch==1.7.1 --emit conda
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --prefer-binary

.PHONY: run test lint e2e bench catalog gpu-proof bytecode clean

# Set-up writes to standard error, so that `make run > environment.yml` works.
run: .venv/.installed bytecode
	@$(BIN)/gpuresolve $(ARGS)

test: .venv/.installed-dev bytecode
	$(BIN)/pytest --numprocesses auto --dist worksteal

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Real installers, the network and gigabytes. E2E="-m brief" takes under ten minutes.
e2e: .venv/.installed-e2e bytecode
	$(BIN)/pytest e2e --numprocesses 2 --dist loadfile $(E2E)

bench: .venv/.installed-dev bytecode
	$(BIN)/python -m benchmarks $(TOPICS)

# SOURCES="--source pypi --source conda-forge" leaves the other sources out.
catalog: .venv/.installed
	$(BIN)/gpuresolve index update --into indexes $(SOURCES)

# For the active environment. Where there is no network, bring the folder that `make wheelhouse` fills.
gpu-proof: .venv/.installed
	@$(BIN)/python -m tools.gpu_proof

wheelhouse: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip wheel --quiet --prefer-binary --wheel-dir $@ . setuptools
	@touch $@

# Where Python may not write bytecode itself, it would compile the source in every run.
bytecode: | $(BIN)/python
	@$(BIN)/python -m compileall -q resolver

clean:
	rm -rf .venv build dist wheelhouse *.egg-info resolver/*.egg-info

$(BIN)/python:
	@$(PYTHON) -m venv .venv >&2

.venv/.installed: pyproject.toml | $(BIN)/python
	@echo "Installing into .venv ..." >&2
	@$(INSTALL) $(if $(wildcard wheelhouse),--no-index --find-links wheelhouse) --editable . >&2
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/.installed

.venv/.installed-e2e: .venv/.installed-dev
	$(INSTALL) --editable '.[dev,e2e]'
	@touch $@
