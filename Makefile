# Everything is installed into .venv, at the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
BUILD := $(BIN)/jupyter-book build book/ --warningiserror --keep-going
FRESH := $(CURDIR)/runs/fresh
PYTEST := $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder
QUICK := tests/core tests/app/files \
	$(addprefix tests/paper/,datasets test_baselines.py test_golden.py test_verify.py)

export PATH := $(CURDIR)/$(BIN):$(PATH)
export HF_HUB_DISABLE_TELEMETRY := 1
# Compiling all the packages takes minutes, so each module is compiled when it is first imported.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: all install book proofs reproduce reproduce-readme reproduce-tables rerun lint quick test pytest test-long gpu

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

# Rerun the README's classifier and the studies on reply tables, on a core each. Then build the book.
reproduce: $(INSTALLED)
	OMP_NUM_THREADS=1 $(MAKE) --jobs 2 --no-print-directory reproduce-readme reproduce-tables
	LEAP_BOOK_RUNS="$${LEAP_RUNS_DIR:-runs}" $(BUILD)

reproduce-readme: $(INSTALLED)
	$(BIN)/leap reproduce strong

reproduce-tables: $(INSTALLED)
	$(BIN)/leap reproduce gpt4 learning proofs/rank
	mkdir -p runs
	$(BIN)/papermill book/tools.ipynb runs/tools.ipynb -p study notes -p recompute resume --log-output --no-progress-bar

# Make every stale record again, into data/results/. It resumes after a stop.
rerun: $(INSTALLED)
	$(BIN)/python -m leap_paper.records.stale

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

quick: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	HF_HUB_OFFLINE=1 $(PYTEST) -m "not real_model and not long" $(QUICK)

# Side by side, since mypy uses one core. The strict build of the book is one of the tests.
test: $(INSTALLED)
	$(MAKE) --jobs 2 --no-print-directory lint pytest

pytest: $(INSTALLED)
	$(PYTEST) -m "not long" --durations 10

test-long: $(INSTALLED)
	$(PYTEST) -m long

# Nothing is downloaded: the models are built from their configurations.
gpu: $(INSTALLED)
	$(BIN)/python -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "torch sees no GPU")'
	HF_HUB_OFFLINE=1 LEAP_TEST_GPU=1 $(BIN)/pytest tests/test_cuda.py
	HF_HUB_OFFLINE=1 $(BIN)/python -m leap_paper.chapters.speed.gpu

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "LEAP needs Python 3.11 or newer")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@
