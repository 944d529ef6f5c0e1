PYTHON ?= python3
BIN := .env/bin

# Packages under the user's home would hide the environment's own.
export PYTHONNOUSERSITE := 1

.PHONY: help setup demo test lint

help:
	@echo "make demo    train, score and predict on generated scenes, into output/demo"
	@echo "make test    run the tests"
	@echo "make lint    check style, layers and types"
	@echo "make setup   only build or update .env/, which the others do first"

setup:
	@$(PYTHON) bootstrap.py

demo: setup
	$(BIN)/camrank demo --output output/demo --overwrite

test: setup
	$(BIN)/python -m pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy
	$(BIN)/mypy bootstrap.py
