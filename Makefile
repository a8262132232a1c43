# Each target sets up .venv first. EXTRAS=dev,ci,onnx,torch,tfds also runs the tests that need those.
PYTHON ?= python3
EXTRAS ?= dev
BIN = .venv/bin
PINS = --constraint requirements.txt --constraint requirements-extras.txt

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/python run.py train --config=configs/demo.py --workdir=runs/demo

test: .venv/with-$(EXTRAS)
	$(BIN)/python -m pytest -n 2 --dist worksteal

lint: .venv/with-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(PINS) --editable .
	touch $@

# Without the first pins, since the onnx extra may need an earlier JAX.
.venv/with-%: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint requirements-extras.txt --editable '.[$*]'
	touch $@
