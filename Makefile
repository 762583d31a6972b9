# Needs Python 3.11 or later. To choose one: make sweep PYTHON=python3.13
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
RUNNABLE := $(VENV)/.runnable
INSTALLED := $(VENV)/.installed
# With no NVIDIA driver and no Slurm, torch comes without CUDA. For CUDA even so: make TORCH_INDEX=
TORCH_INDEX ?= $(if $(shell command -v nvidia-smi || command -v sbatch),,https://download.pytorch.org/whl/cpu)
INSTALL := PYTHON=$(PYTHON) TORCH_INDEX=$(TORCH_INDEX) bash cluster/install.sh $(VENV)
# A test that hangs for ten minutes fails, and shows where it stood.
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder \
	-o faulthandler_timeout=600 -o faulthandler_exit_on_timeout=true

.PHONY: install sweep test test-slow test-cluster test-namespaces lint bench

install: $(INSTALLED)

# With the developers' tools.
$(INSTALLED): pyproject.toml constraints.txt
	$(INSTALL) -e '.[dev]'
	touch $@ $(RUNNABLE)

$(RUNNABLE): pyproject.toml constraints.txt
	$(INSTALL) -e .
	touch $@

sweep: $(RUNNABLE)
	$(BIN)/python studies/sweep_w.py $(ARGS)

test: $(INSTALLED)
	$(PYTEST) $(ARGS)

test-slow: $(INSTALLED)
	$(PYTEST) -m slow $(ARGS)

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
	$(BIN)/python -m benchmarks.scale driver 5000 50000
	$(BIN)/python -m benchmarks.scale tune
