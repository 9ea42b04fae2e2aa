# Needs only Python 3.11 or later and make. Everything is installed into $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
PY := $(BIN)/python
PIP := $(PY) -m pip install --quiet --disable-pip-version-check
PYTEST := $(PY) -m pytest --numprocesses=auto --maxprocesses=4
HAS_DEVICE := $(PY) -c "import cffi_cl, sys; sys.exit(not cffi_cl.devices())"
# Hundreds of tests start a process, and each would compile the package.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-drivers test-install docs lint headers regen check-generated bench driver clean

demo: driver
	$(PY) -m cffi_cl demo

test: $(VENV)/.test driver
	$(PYTEST) $(ARGS)

# The suite on each other driver and Python; see docs/contributing.md.
test-drivers: $(VENV)/.test
	PYTHON=$(PY) .ci/drivers $(DRIVERS)

# The packages, and the manual's commands that install things.
test-install: $(VENV)/.dev
	$(PYTEST) -m installs $(ARGS)

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

headers: $(VENV)/.base
	$(PY) -m codegen.pin

regen: $(VENV)/.dev $(if $(HEADERS),,headers)
	$(PY) -m codegen $(if $(HEADERS),--headers "$(HEADERS)") $(if $(GRAMMAR),--grammar "$(GRAMMAR)")
	$(PY) -m codegen.quirks

check-generated: $(VENV)/.dev headers
	$(PY) -m codegen --check
	$(PY) -m codegen.quirks --check

bench: $(VENV)/.bench driver
	$(PY) -m benchmarks $(ARGS)

# With no driver, add the [cpu] extra. If that gives none either, say what to install.
driver: $(VENV)/.base
	@$(HAS_DEVICE) || { echo "No OpenCL driver: adding Intel's, under Intel's licence."; \
		$(PIP) --editable ".[cpu]"; $(HAS_DEVICE) || $(PY) -m cffi_cl doctor; }

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable .
	touch $@

$(VENV)/.test $(VENV)/.dev $(VENV)/.bench $(VENV)/.docs: $(VENV)/.%: $(VENV)/.base
	$(PIP) --editable ".[$*]"
	touch $@

clean:
	rm -rf $(VENV) .drivers build dist site
