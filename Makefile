PYTHON ?= python3
BIN := .env/bin

# Packages under the user's home would hide the environment's own.
export PYTHONNOUSERSITE := 1

.PHONY: help setup demo test lint gpu-check

help:
	@echo "make demo    train, score and predict on generated scenes, into output/demo"
	@echo "make test    run the tests"
	@echo "make lint    check style, layers and types"
	@echo "make gpu-check  on a GPU: the device tests, the demo and the benchmark; PHOTOS=DIR times your own"
	@echo "make setup   only build or update .env/, which the others do first"

setup:
	@$(PYTHON) bootstrap.py

demo: setup
	$(BIN)/camrank demo --output output/demo --overwrite

test: setup
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n logical --maxprocesses 4 --dist loadfile

PHOTOS ?= output/gpu-check/generated scenes/test/images

gpu-check: setup
	$(BIN)/python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'error: PyTorch finds no GPU')"
	$(BIN)/python -m pytest -k "cuda or gpu_gives"
	$(BIN)/camrank demo --output output/gpu-check --overwrite
	$(BIN)/python tools/benchmarks/speed.py "$(PHOTOS)" --device cuda --precision bfloat16 --count 64 --batch 64 --profile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy
	$(BIN)/mypy bootstrap.py
