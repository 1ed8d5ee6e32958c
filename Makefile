# The Pythons that the versions in constraints.txt are built for. PYTHON=... names another.
PYTHON ?= python3 python3.13 python3.12 python3.11
# CUDA's libraries come along where a driver shows a GPU. EXTRAS=dev leaves them out.
ifndef EXTRAS
EXTRAS := $(shell nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo dev,gpu || echo dev)
endif
BIN := .venv/bin
INSTALLED := .venv/installed-$(EXTRAS)

PYTEST := $(BIN)/pytest --nbval --nbval-sanitize-with notebooks/sanitise.cfg
COLLABORATION := .venv/collaboration

.PHONY: install lab test test-long tutorials lint bench gpu-check install-check stacks-check constraints

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@sh make_venv.sh '$(EXTRAS)' $(PYTHON)
	touch $@

lab: install
	$(BIN)/workbench lab $(ARGS)

test: export PATH := $(CURDIR)/$(BIN):$(PATH)
test: install $(COLLABORATION)
	@# Hundreds of processes import the package, and PYTHONDONTWRITEBYTECODE may be set.
	$(BIN)/python -m compileall -q workbench
ifdef ARGS
	$(PYTEST) $(ARGS)
else
	$(PYTEST) -m 'not (alone or long)' -n 3 --dist loadfile --no-loadscope-reorder tests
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

# Older TensorFlow, Keras, Python and ipywidgets. ARGS names one stack.
stacks-check: install
	$(BIN)/python -m checks.stacks $(ARGS)

constraints: install
	$(BIN)/uv pip freeze --quiet --python $(BIN)/python --exclude-editable \
		| grep -vE '^(pip|setuptools|uv)==' > constraints.txt
