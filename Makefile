PYTHON ?= python3
BIN := .venv/bin
CONFIG = renode/example/device.toml
PORT = 8080
# Many tests wait on real processes, so more workers than cores pay. A file's tests share their set-up.
WORKERS = -n 4 --dist loadfile --no-loadscope-reorder
# Tests of each tier that start no broker, browser or tier of their own.
QUICK = tests/core/data tests/core/rules tests/core/runtime tests/core/forwarding/test_faults.py \
	tests/device/config tests/device/processing tests/device/drivers tests/device/test_agent.py \
	tests/gateway/test_dispatcher.py tests/gateway/sources/test_formats.py \
	tests/models/runtime/test_stream.py tests/models/runtime/test_model_file.py \
	tests/cloud/platform/test_access.py tests/cloud/features/fleet/test_fleet.py \
	tests/cloud/features/alerts/test_incidents.py tests/cloud/features/rollouts/test_gates.py \
	tests/formats/test_formats.py tests/docs/test_references.py tests/docs/test_help.py

.PHONY: demo quick test check chaos soak fuzz bench renode renode-board

demo: .venv/.all
	$(BIN)/sixc demo

# With a worker on each core, the libraries' own threads would only fight each other.
quick test: export OMP_NUM_THREADS = 1
quick test: export OPENBLAS_NUM_THREADS = 1

quick: .venv/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile $(QUICK) $(ARGS)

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
