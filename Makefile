PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
BIN := $(VENV)/bin

.PHONY: demo docs test test-docs lint bench

demo: $(VENV)/.installed
	$(BIN)/python examples/figure5.py out/figure5.png

test: $(VENV)/.installed
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

test-docs: $(VENV)/.installed
	$(BIN)/python -m pytest -q -n 2 -m docs

docs: $(VENV)/.installed
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed
	$(BIN)/python benchmarks/speed.py

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -e ".[$(EXTRAS)]"
	touch $@
