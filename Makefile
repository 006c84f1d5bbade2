# Needs Rust, Python, git and make. Whatever else is missing is installed, into .venv and .tools where possible.

VENV ?= .venv
BIN := $(abspath $(VENV))/bin
UV = $(shell scripts/setup.sh uv)
PIP = "$(UV)" pip install --quiet --python "$(BIN)/python"
PYTEST = "$(BIN)/python" -m pytest --numprocesses auto --dist loadfile

export PATH := $(BIN):$(PATH):$(CURDIR)/.tools/bin
export PYO3_PYTHON ?= $(BIN)/python

.PHONY: test test-all demo bench dev lint format rust-test install tools clean
.NOTPARALLEL:

test: tools lint rust-test install
	$(PYTEST) -m "not slow"

test-all: tools lint rust-test install $(VENV)/.group-slow
	$(PYTEST)

demo: $(VENV)/.group-demo install
	bash examples/demo/demo.sh

bench: tools $(VENV)/.group-dev $(VENV)/.group-bench install
	for name in versus everything floor overhead paper pins gates cluster; do "$(BIN)/python" bench/$$name.py || exit; done

# The edit-run loop: a quick build, copied into the environment.
dev: | $(BIN)/python
	"$(BIN)/python" scripts/dev_install.py

lint: $(VENV)/.group-dev
	cargo fmt --all --check
	"$(BIN)/ruff" format --check
	"$(BIN)/ruff" check
	"$(BIN)/mypy"
	cargo clippy --locked --workspace --all-targets -- -D warnings

format: $(VENV)/.group-dev
	cargo fmt --all
	"$(BIN)/ruff" check --fix-only
	"$(BIN)/ruff" format

rust-test: | $(BIN)/python
	cargo test --locked --workspace --exclude unstale-python

install: | $(BIN)/python
	rm -rf dist
	"$(UV)" build --wheel --python "$(BIN)/python" --out-dir dist
	$(PIP) --compile-bytecode --reinstall-package unstale dist/*.whl

tools:
	scripts/setup.sh

clean:
	rm -rf target dist .venv .tools

$(BIN)/python:
	python=$$(scripts/setup.sh python 3.13) && "$(UV)" venv --quiet --python "$$python" "$(VENV)"

$(VENV)/.group-%: pyproject.toml | $(BIN)/python
	$(PIP) --group $*
	touch $@

# PyTorch's own index has a build without CUDA, a tenth of the size.
$(VENV)/.group-slow: pyproject.toml | $(BIN)/python
	$(PIP) --torch-backend cpu --group slow || $(PIP) --group slow
	touch $@
