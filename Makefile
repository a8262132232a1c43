# Each target sets up .venv first. With EXTRAS=dev,ci,onnx,torch,tfds and SLOW=yes, every test runs.
# ONLY picks the tests with one marker.
PYTHON ?= python3
EXTRAS ?= dev
BIN = .venv/bin
PINS = --constraint requirements.txt --constraint requirements-extras.txt
# uv installs much faster than pip. It is told of pip's own index and wheels, if any are set.
UV = UV_SYSTEM_CERTS=1 $(BIN)/uv pip install --quiet --python $(BIN)/python \
	$(addprefix --default-index ,$(PIP_INDEX_URL)) $(addprefix --find-links ,$(PIP_FIND_LINKS))
# uv leaves compiling to the first import, which must therefore be able to keep its work.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/python run.py train --config=configs/demo.py --workdir=runs/demo

test: .venv/with-$(EXTRAS)
	$(BIN)/python -m pytest -n 2 --dist worksteal -m "$(or $(ONLY),$(if $(SLOW),,not slow))"

lint: .venv/with-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(PINS) uv
	$(UV) $(PINS) --editable .
	touch $@

# Without the first pins, since the onnx extra needs an earlier JAX and Orbax.
.venv/with-%: .venv/installed
	$(UV) --constraint requirements-extras.txt --editable '.[$*]'
	touch $@
