PYTHON ?= python3
BIN := .venv/bin

# These travel in the environment, so that neither make nor a shell parses what was typed.
override PHOTOS := $(value PHOTOS)
override QUERY := $(value QUERY)
export PHOTOS QUERY

.PHONY: demo test lint gpu-check

demo: .venv/installed-demo
	@$(BIN)/python examples/demo.py -- "$$PHOTOS" "$$QUERY"

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu-check:
	$(PYTHON) -m benchmarks.gpu_check

.venv/installed-%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[$*]"
	touch $@
