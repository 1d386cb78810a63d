PYTHON ?= python3
BIN := .venv/bin
CONFIG = renode/example/device.toml
PORT = 8080
# Many tests wait on real processes, so more workers than cores pay. A file's tests share their set-up.
WORKERS = -n 4 --dist loadfile --no-loadscope-reorder

.PHONY: demo test check chaos soak fuzz bench renode renode-board

demo: .venv/.all
	$(BIN)/sixc demo

# With a worker on each core, the libraries' own threads would only fight each other.
test: export OMP_NUM_THREADS = 1
test: export OPENBLAS_NUM_THREADS = 1
test: .venv/.dev
	$(BIN)/pytest $(WORKERS)
	SIXC_TEST_POSTGRES=1 $(BIN)/pytest $(WORKERS) tests/cloud -m "not one_database"

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

renode: .venv/.renode
	PYTHONPATH=renode $(BIN)/python -m sixc_renode test $(SUITES)

renode-board: .venv/.renode
	PYTHONPATH=renode $(BIN)/python -m sixc_renode board "$(CONFIG)" --port $(PORT)

chaos: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m chaos $(ARGS)

soak: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m chaos.soak $(ARGS)

fuzz: .venv/.fuzz
	PYTHONPATH=tests $(BIN)/python -m fuzz $(ARGS)

bench: .venv/.dev
	@$(BIN)/python -m bench $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp per extra, so that the demo does not wait for the test tools.
.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[$*]'
	touch $@
