PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo image install test lint tools format

demo: install ## Train on a synthetic shop and serve it
	$(BIN)/kni demo

install: $(VENV)/.train ## Put the `kni` command in .venv

test: lint tools ## Everything that CI runs
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	mkdir -p .pyright_cache && ln -sfn .. .pyright_cache/kni
	$(BIN)/basedpyright
	$(BIN)/lint-imports --no-cache

format: $(VENV)/.dev
	$(BIN)/ruff check --fix --exit-zero --quiet
	$(BIN)/ruff format

tools: ## Install the programs that the tests drive
	scripts/install-tools.sh

TARGET ?= cpu
image: install ## Build an image with buildah and get a recommendation from it
	scripts/install-tools.sh image
	scripts/build-image.sh $(TARGET) $(BUILD_FLAGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.train: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[train]'
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[train,bench,dev]'
	touch $@ $(VENV)/.train
