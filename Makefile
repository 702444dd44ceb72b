PYTHON ?= python3
BIN := .venv/bin
PACKAGES := agents analysis api augment cli conf envs planners runner store sweep

.PHONY: setup test test-gpu test-long test-slurm test-wheel lint stock demo results

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# mypy cannot follow the editable install, so it reads the folders through links in the installed layout.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	rm -rf build/typing && mkdir -p build/typing/worldsweep build/typing/hydra_plugins
	for package in $(PACKAGES); do ln -s ../../../$$package build/typing/worldsweep/$$package; done
	ln -s ../../../cli/hydra_plugin build/typing/hydra_plugins/worldsweep_launcher
	cd build/typing && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p worldsweep

test: lint
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal -m "not long"

test-long: setup
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal -m long --ignore tests/slurm

# Needs a GPU. The same tests run on the CPU in `make test-long`.
test-gpu: setup
	$(BIN)/python -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'torch sees no GPU')"
	$(BIN)/pytest --numprocesses 4 --dist worksteal -m cuda
	$(BIN)/worldsweep bench agent=planet device=cuda fast=true --seeds 1,4,16

# These tests mostly wait for the scheduler, so they run side by side whatever the cores.
test-slurm: setup
	tests/slurm/cluster.sh $(BIN)/pytest tests/slurm --numprocesses 4 --dist worksteal

test-wheel: setup
	tests/wheel.sh

# Marks the agents' code as released, which gives it the fast path's shortcuts. Each of them must still
# equal the plain code that it stands in for.
stock: setup
	$(BIN)/python -m worldsweep.runner.stock

results: setup
	$(BIN)/python docs/results/remake.py

demo: setup
	$(BIN)/python launch.py -m study=demo agent=planet env=pendulum env.resolution=32 augment=none,mirror 'seed=range(3)'
	$(BIN)/worldsweep report results/demo --baseline augment=none
