PYTHON ?= python3
BIN := .venv/bin

.PHONY: run install bench growth test test-long walk chaos load fairness rate-limits large-trees recovery search test-install test-model fuzz lint docs lock bench-omnigent

run: install
	exec $(BIN)/python manage.py serve $(ARGS)

install: .venv/installed

.venv/installed: requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed")'
	$(PYTHON) -m venv .venv
	grep -v '^cel-expr-python' requirements.txt > .venv/required.txt
	$(BIN)/pip install --quiet -r .venv/required.txt
	@$(BIN)/pip install --quiet -r requirements.txt || \
	  echo "Installed without cel-expr-python, so CEL policies will be refused."
	touch $@

.venv/installed-dev: .venv/installed tests/requirements.txt
	$(BIN)/pip install --quiet -r tests/requirements.txt
	touch $@

test: .venv/installed-dev
	$(BIN)/pytest -n 3 --dist loadfile -m "not long" $(ARGS)

test-long: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile -m long $(ARGS)

# Installs a wheel, and then from git, into empty environments. It needs the package index.
test-install: .venv/installed-dev
	$(BIN)/pytest tests/install $(ARGS)

test-model: .venv/installed-dev
	$(BIN)/pytest tests/model $(ARGS)

walk: .venv/installed-dev
	OMNIGENT_TEST_WALKS=$(or $(WALKS),300) OMNIGENT_TEST_SEED=$(or $(SEED),1) \
	  $(BIN)/pytest tests/lifecycle/test_state_machine.py::test_the_promises_hold -s --timeout=0 $(ARGS)

chaos: .venv/installed-dev
	$(BIN)/python -m tests.chaos.run $(ARGS)

bench: .venv/installed-dev
	$(BIN)/python -m tests.bench.rivals.compare $(ARGS)

bench-omnigent: .venv/installed-dev
	$(BIN)/python -m tests.bench.session_api.compare $(ARGS)

growth: .venv/installed-dev
	$(BIN)/python -m tests.bench.growth

load: .venv/installed-dev
	$(BIN)/python -m tests.bench.load $(ARGS)

fairness: .venv/installed-dev
	$(BIN)/python -m tests.bench.fairness $(ARGS)

rate-limits: .venv/installed-dev
	$(BIN)/python -m tests.bench.rate_limits $(ARGS)

large-trees: .venv/installed-dev
	$(BIN)/python -m tests.bench.large_trees $(ARGS)

recovery: .venv/installed-dev
	$(BIN)/python -m tests.bench.recovery

search: .venv/installed-dev
	$(BIN)/python -m tests.bench.search $(ARGS)

fuzz: .venv/installed-dev
	$(BIN)/python -m tests.input.generated $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python -m tests.docs.generate

# Pins what pyproject.toml asks for. A version that is pinned already stays.
LOCK := $(BIN)/uv pip compile --quiet --no-header --no-annotate --universal --python-version 3.11
lock:
	$(LOCK) pyproject.toml -o requirements.txt
	$(LOCK) pyproject.toml --all-extras --group dev -c requirements.txt -o tests/requirements.txt
