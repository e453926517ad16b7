PYTHON ?= python3
BIN := .venv/bin
PEERS := .venv-peers
TEST := $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: demo test lint docs coverage bench gpu paper

demo: .venv/installed
	$(BIN)/tensorkg demo

test: .venv/installed-dev
	$(TEST)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --keep-going --fresh-env docs build/docs

# The second run shows the kernels' own lines. The empty cache shows the code that compiles them.
coverage: .venv/installed-dev
	rm -rf build/kernels
	NUMBA_CACHE_DIR=$(CURDIR)/build/kernels $(TEST) --cov --cov-report=
	NUMBA_DISABLE_JIT=1 $(TEST) -m kernels --cov --cov-append --cov-fail-under=92

# Pick tables with, for example, make bench TABLES="cp accuracy".
bench: .venv/installed $(PEERS)/installed
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE \
		$(BIN)/python benchmarks/run.py --peers $(PEERS)/bin/python $(TABLES)

# The tests and benchmarks that need a GPU. DEVICE=torch rehearses them on the CPU.
gpu: .venv/installed-dev $(PEERS)/installed
	$(BIN)/python benchmarks/gpu.py --peers $(PEERS)/bin/python --device $(or $(DEVICE),cuda)

paper: .venv/installed
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/paper.py $(TABLES)

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

$(PEERS)/installed: benchmarks/peers.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --requirement $<
	touch $@
