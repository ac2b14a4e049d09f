# `make demo` and `make test` set up .venv themselves. `make gpu-check` installs nothing.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint bench gpu-check clean

demo: $(VENV)/has-demo
	@$(BIN)/xpnlp demo

test: $(VENV)/has-test
	$(BIN)/python -m pytest -q

lint: $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench ARGS="--corpus wiki.txt --eval-dir eval"
bench: $(VENV)/has-test
	$(BIN)/python -m bench $(ARGS)

# make gpu-check DATA=folder
gpu-check:
	$(PYTHON) -m bench.gpu_check $(if $(DATA),--data "$(DATA)") $(if $(REPORTS),--out "$(REPORTS)")

$(VENV)/has-%: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("xpnlp needs Python 3.11 or newer: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@

clean:
	rm -rf $(VENV) build dist reports *.egg-info
