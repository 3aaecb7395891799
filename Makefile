PYTHON ?= python3
ROOT_PREFIX ?= .root
BIN := .venv/bin

.PHONY: demo test test-root bench api clean

demo: .venv/installed
	$(BIN)/hepmva demo --out out/demo

test: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto -q

test-root: .venv/installed-test $(ROOT_PREFIX)/bin/root
	HEPMVA_ROOT=$(abspath $(ROOT_PREFIX)) $(BIN)/pytest -q tests/root

$(ROOT_PREFIX)/bin/root:
	micromamba create --yes --quiet --prefix $(abspath $(ROOT_PREFIX)) \
		--override-channels --channel conda-forge root_base numpy

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ONLY)

api: .venv/installed
	$(BIN)/python scripts/make_api_reference.py

clean:
	rm -rf .venv out

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
