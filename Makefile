PYTHON ?= python3
# On a machine with an NVIDIA GPU: make lab EXTRAS=dev,gpu
EXTRAS ?= dev
BIN := .venv/bin
INSTALLED := .venv/installed-$(EXTRAS)

PYTEST := $(BIN)/pytest --nbval --nbval-sanitize-with notebooks/sanitise.cfg
COLLABORATION := .venv/collaboration

.PHONY: install lab test test-long tutorials lint bench gpu-check install-check constraints

install: $(INSTALLED)

# Without compiled bytecode, importing TensorFlow takes twice as long.
$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraint constraints.txt --editable '.[$(EXTRAS)]'
	touch $@

lab: install
	$(BIN)/workbench lab $(ARGS)

test: export PATH := $(CURDIR)/$(BIN):$(PATH)
test: install $(COLLABORATION)
ifdef ARGS
	$(PYTEST) $(ARGS)
else
	$(PYTEST) -m 'not (alone or long)' -n 2 --dist loadfile tests
	$(PYTEST) -m 'alone and not long' tests
	$(PYTEST) notebooks
endif

# Kept apart, since JupyterLab turns it on wherever it finds it.
$(COLLABORATION): | $(INSTALLED)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --target $@ \
		--constraint constraints.txt jupyter-collaboration==5.0.4

tutorials: install
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/jupyter nbconvert --execute --inplace \
		--ExecutePreprocessor.record_timing=False --coalesce-streams $(or $(ARGS),notebooks/0*.ipynb)

# Every pairwise configuration, and DALI, which is a gigabyte.
test-long:
	$(MAKE) test EXTRAS=dev,dali ARGS="-m long tests"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

gpu-check:
	@nvidia-smi -L 2>/dev/null | grep GPU || { echo "gpu-check needs an NVIDIA GPU, and nvidia-smi finds none." >&2; exit 1; }
	$(MAKE) install EXTRAS=dev,gpu,dali
	$(BIN)/python -m checks.gpu

# ARGS=git installs the last commit in place of a wheel.
install-check: install
	$(BIN)/python -m checks.install $(ARGS)

constraints: install
	$(BIN)/uv pip freeze --quiet --python $(BIN)/python --exclude-editable \
		| grep -vE '^(pip|setuptools|uv)==' > constraints.txt
