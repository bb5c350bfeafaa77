PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
LABEL_STUDIO_PYTHON ?= python3.13
LABEL_STUDIO ?= .venv-label-studio/bin/label-studio

.PHONY: install demo test lint pytest test-integrations

install: .venv/.installed

.venv/.installed: setup.cfg .python-version
	@$(PYTHON) -c '' || { \
		echo "ptr needs Python $(PYTHON_VERSION), and could not run $(PYTHON)."; \
		echo "Install it with 'uv python install $(PYTHON_VERSION)' or 'pyenv install $(PYTHON_VERSION)', or from python.org."; \
		echo "To name an interpreter that is not on PATH: make PYTHON=/path/to/python"; \
		exit 1; } >&2
	@# A virtual environment cannot change its interpreter, so one of another version is rebuilt.
	[ "$$($(BIN)/python -V 2>&1)" = "$$($(PYTHON) -V)" ] || $(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev,documents,ray,serve,spacy]'
	touch $@

demo: install
	$(BIN)/python -m ptr demo

test: lint pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

pytest: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

test-integrations: install $(LABEL_STUDIO)
	LABEL_STUDIO=$(abspath $(LABEL_STUDIO)) $(BIN)/pytest -m integration tests/integrations

.venv-label-studio/bin/label-studio:
	$(LABEL_STUDIO_PYTHON) -m venv .venv-label-studio
	.venv-label-studio/bin/python -m pip install --quiet --prefer-binary label-studio
