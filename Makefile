PYTHON ?= python3
BIN := .venv/bin

.PHONY: run install bench growth test chaos load fairness recovery test-install test-model fuzz lint lock

run: install
	exec $(BIN)/python manage.py serve $(ARGS)

install: .venv/installed

.venv/installed: requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	touch $@

.venv/installed-dev: .venv/installed tests/requirements.txt
	$(BIN)/pip install --quiet -r tests/requirements.txt
	touch $@

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

# Installs a wheel, and then from git, into empty environments. It needs the package index.
test-install: .venv/installed-dev
	$(BIN)/pytest tests/install $(ARGS)

test-model: .venv/installed-dev
	$(BIN)/pytest tests/model $(ARGS)

chaos: .venv/installed-dev
	$(BIN)/python -m tests.chaos.run $(ARGS)

bench: .venv/installed-dev
	$(BIN)/python -m tests.bench.compare $(ARGS)

growth: .venv/installed-dev
	$(BIN)/python -m tests.bench.growth

load: .venv/installed-dev
	$(BIN)/python -m tests.bench.load $(ARGS)

fairness: .venv/installed-dev
	$(BIN)/python -m tests.bench.fairness $(ARGS)

recovery: .venv/installed-dev
	$(BIN)/python -m tests.bench.recovery

fuzz: .venv/installed-dev
	$(BIN)/python -m tests.input.generated $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins what pyproject.toml asks for. A version that is pinned already stays.
LOCK := $(BIN)/uv pip compile --quiet --no-header --no-annotate --universal --python-version 3.11
lock:
	$(LOCK) pyproject.toml -o requirements.txt
	$(LOCK) pyproject.toml --all-extras --group dev -c requirements.txt -o tests/requirements.txt
