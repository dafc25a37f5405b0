PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint

demo: .venv/.plain
	@$(BIN)/sigray demo

# Use two single-threaded processes. Each test file stays in one, because its tests share servers.
test: .venv/.dev
	OMP_NUM_THREADS=1 OPENCV_FOR_THREADS_NUM=1 $(BIN)/python -m pytest \
		--numprocesses 2 --dist loadfile --no-loadscope-reorder --durations 12

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

$(BIN)/python:
	@$(PYTHON) -m venv .venv

.venv/.plain: pyproject.toml | $(BIN)/python
	@echo 'Installing sigray into .venv. This can take a few minutes.'
	@$(PIP_INSTALL) --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	@echo 'Installing sigray, PyTorch and the test tools into .venv. This downloads several GB.'
	@$(PIP_INSTALL) --editable '.[train,dev]'
	@touch $@ .venv/.plain
