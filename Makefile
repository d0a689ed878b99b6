# Everything is installed into .venv, at the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
BUILD := $(BIN)/jupyter-book build book/ --warningiserror --keep-going
FRESH := $(CURDIR)/runs/fresh

export PATH := $(CURDIR)/$(BIN):$(PATH)
export HF_HUB_DISABLE_TELEMETRY := 1

.PHONY: all install book proofs lint test

all: $(INSTALLED)
	mkdir -p "$(FRESH)"
	LEAP_RUNS_DIR="$(FRESH)" $(BIN)/papermill book/quickstart.ipynb "$(FRESH)/quickstart.ipynb" \
		-p methods sandwich -p recompute true --log-output --no-progress-bar
	LEAP_BOOK_RUNS="$(FRESH)" $(BUILD)

install: $(INSTALLED)

book: $(INSTALLED)
	$(BUILD)

proofs: $(INSTALLED)
	$(BIN)/python -m proofs

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The strict build of the book is one of the tests, so that it shares the two cores with the rest.
test: lint
	$(BIN)/pytest -n 2 --dist loadfile --durations 10

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "LEAP needs Python 3.11 or newer")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --no-compile --constraint constraints.txt --editable ".[dev]"
	@# pip compiles on one core. Like it, pass over the packages' files that do not compile.
	$(BIN)/python -m compileall -qq -j 0 .venv/lib || true
	touch $@
