# Each target does its own set-up. All that it needs is Python 3.11 or later.
# ARGS goes to the command, as in `make test ARGS=tests/demo` or `make demo ARGS=--auto`.

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
VENV ?= .venv
# More than a small machine has cores, because many tests wait for a lease or a timeout to run out.
JOBS ?= 4

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check
PYTEST = $(BIN)/pytest -n $(JOBS) --dist worksteal
# Files that record an install. The demo needs no development tools, so it does not wait for them.
PRODUCT := $(VENV)/.product-installed
TOOLS := $(VENV)/.tools-installed

# Many container images set this, and every process that a test starts would then compile Sayso again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo quick test crashes outside lint chaos bench picture reference constraints programs

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

demo: $(PRODUCT) ## Try Sayso in a browser, with example data
	@$(BIN)/sayso demo $(ARGS)

# These tests hardly wait, and each worker spends seconds on imports.
quick: JOBS = 2
quick: $(TOOLS) programs ## Run the tests that need no server, and the main task once
	$(PYTEST) -m 'smoke or not (slow or hypothesis or crashes or outside)' -k 'not postgresql' $(ARGS)

test: $(TOOLS) programs ## Run the tests
	$(PYTEST) $(ARGS)

# Each test plays several cases side by side, so fewer tests at once fill the machine.
crashes: JOBS = 2
crashes: $(TOOLS) programs ## Kill a worker or a bot at every step of a task; `make test` tries a sample
	$(PYTEST) -m crashes $(ARGS)

# One process, since each would start a Gitea of its own.
outside: JOBS = 0
outside: $(TOOLS) programs ## Run the tests against real outside programs, which are installed into build/
	$(PYTEST) -m outside $(ARGS)

lint: $(TOOLS) ## Check style, types and imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: $(TOOLS) programs ## Break things under load, and check what ran and what people were told
	$(BIN)/python -m benchmarks.chaos $(ARGS)

bench: $(TOOLS) programs ## Measure Sayso beside its peers
	$(BIN)/python -m benchmarks $(ARGS)

picture: $(TOOLS) programs ## Take the README's picture again
	$(BIN)/python tests/demo/take_picture.py docs/images/card.png

reference: $(PRODUCT) ## Write the manual's pages of settings and commands again
	$(BIN)/python docs/reference/generate.py

constraints: ## Pin every dependency at its newest version
	$(MAKE) VENV=build/pins build/pins/bin/python
	build/pins/bin/python -m pip --disable-pip-version-check install --quiet --editable '.[dev]'
	echo '# The versions that Sayso is tested with. `make constraints` writes this file.' > build/pins/list
	build/pins/bin/python -m pip list --format freeze \
		--exclude-editable --exclude pip --exclude setuptools >> build/pins/list
	mv build/pins/list constraints.txt
	rm -r build/pins

programs:
	@sh .ci/install-programs

$(BIN)/python:
	@test -n '$(PYTHON)' || { echo 'Sayso needs Python 3.11 or later. Install it, or add PYTHON=/path/to/python.'; exit 2; }
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 2; }

$(PRODUCT): pyproject.toml constraints.txt | $(BIN)/python
	@echo 'Installing Sayso into $(VENV). The first time, this takes a minute or two.'
	$(PIP) install --quiet --constraint constraints.txt --editable .
	@touch $@

$(TOOLS): pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ $(PRODUCT)
