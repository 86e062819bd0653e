# Needs Python 3.14 or later. To choose one: make PYTHON=python3.15 demo
PYTHON ?= python3
DEVICE ?= cpu
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint bench cuda accuracy tutorials install

demo: $(INSTALLED)
	$(BIN)/python examples/demo.py

test: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks.speed --device $(DEVICE)

# Straight from the checkout, with the python on PATH: nothing is installed.
cuda:
	python -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "No CUDA device.")'
	python -m pytest -m cuda
	python -m benchmarks.speed --device cuda

accuracy: $(INSTALLED)
	$(BIN)/python -m benchmarks.accuracy

tutorials: $(INSTALLED)
	$(BIN)/python tutorials/run.py

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 14) else "Python 3.14 or later is needed: set PYTHON.")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -c constraints.txt -e '.[dev]'
	touch $@
