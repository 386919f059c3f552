PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo serve test lint benchmark

demo: .venv/installed
	$(BIN)/oddhum demo

serve: .venv/installed
	$(BIN)/oddhum serve --demo

test: .venv/installed-for-development
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: .venv/installed-for-development
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-for-development
	$(BIN)/python benchmarks/speed.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-for-development: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	touch $@ .venv/installed
