# Needs Python 3.11 or 3.12. To choose one: make sweep PYTHON=python3.12
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: install sweep test test-slow test-cluster test-namespaces lint bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info[:2] in ((3, 11), (3, 12)) or \
	  sys.exit("mce needs Python 3.11 or 3.12. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

sweep: $(INSTALLED)
	$(BIN)/python studies/sweep_w.py $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder $(ARGS)

test-slow: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder -m slow $(ARGS)

# Rehearses the files in cluster/. Needs root on Debian 12, and keeps 7 GB in ~root/.cache.
test-cluster: $(INSTALLED)
	@test "$$(id -u)" = 0 || { echo "The rehearsals make namespaces, which needs root." >&2; exit 1; }
	command -v ip || { apt-get update && apt-get install --yes iproute2; }
	$(BIN)/pytest -m cluster $(ARGS)

# Needs root, iproute2 and SeaweedFS.
test-namespaces: $(INSTALLED)
	$(BIN)/pytest -m namespaces $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python benchmarks/loss.py
	$(BIN)/python benchmarks/steps.py
	$(BIN)/python benchmarks/overhead.py
	$(BIN)/python benchmarks/manifests.py
	$(BIN)/python benchmarks/audit.py
	$(BIN)/python benchmarks/features.py
	$(BIN)/python benchmarks/seeding.py
	$(BIN)/python benchmarks/streaming.py
	$(BIN)/python -m benchmarks.remote_data
	$(BIN)/python benchmarks/train_overhead.py
