# Each target sets up its own environment. It needs Python 3.11 or later and a C compiler.
PYTHON ?= python3
VENV ?= .venv
KERNELS ?= 5000
GRAPHS ?= 2000
NETWORKS ?= 3000
TILINGS ?= 300
NARROWS ?= 1000
SEED ?= 0
BIN := $(VENV)/bin

.PHONY: demo test lint fuzz memories stages conformance bench docs emulator clean

demo: emulator build/corpus/cases.json
	$(BIN)/snitchc run build/corpus/full/nsnet2_f64/model.mlir \
		--data build/corpus/full/nsnet2_f64/data.npz --check

test: $(VENV)/.dev emulator
	$(BIN)/pytest -n auto

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports

fuzz: $(VENV)/.dev emulator
	$(BIN)/python -m tests.fuzz --count $(KERNELS) --seed $(SEED)
	$(BIN)/python -m tests.fuzz --count $(GRAPHS) --seed $(SEED) --graphs
	$(BIN)/python -m tests.fuzz --count $(NETWORKS) --seed $(SEED) --networks
	$(BIN)/python -m tests.fuzz --count $(TILINGS) --seed $(SEED) --tilings
	$(BIN)/python -m tests.fuzz --count $(NARROWS) --seed $(SEED) --narrows

# The IR of every stage must compile to the ELF that its model gives.
stages: $(VENV)/.dev
	$(BIN)/python -m tests.support.resuming tests/corpus

# Each image also runs on DRAMs that it was not compiled for.
memories: $(VENV)/.dev emulator
	for group in networks science awkward; do \
		$(BIN)/python -m tests.corpus.$$group build/memories || exit 1; done
	$(BIN)/python -m tests.support.corpus build/memories --memories

conformance: $(VENV)/.dev emulator
	$(BIN)/python -m tests.conformance --seed $(SEED)

bench: $(VENV)/.dev emulator
	$(BIN)/pytest bench

docs: $(VENV)/.dev emulator build/corpus/cases.json
	$(BIN)/python -m scripts.measure_math
	$(BIN)/python -m bench.xdsl_comparison build/corpus --page docs/comparison.md
	$(BIN)/python -m bench.performance
	$(BIN)/python -m scripts.write_support_page build/corpus docs/support.md
	$(BIN)/python -m scripts.write_walkthrough
	$(BIN)/python -m tests.support.manual

# An editable install imports the built modules, so they must follow their source.
emulator: $(VENV)/.emulator
$(VENV)/.emulator: setup.py $(shell find sim -name '*.py' -o -name '*.pxi') $(VENV)/.installed
	$(BIN)/python setup.py -q build_ext --inplace
	touch $@

build/corpus/cases.json: tests/corpus/generate.py | $(VENV)/.installed
	$(BIN)/python tests/corpus/generate.py build/corpus

$(VENV)/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q "setuptools>=77" "Cython>=3.1,<4"
	@echo "Installing, and compiling the emulator. This takes a minute or two."
	$(BIN)/pip install -q --no-build-isolation -e .
	$(BIN)/python -m compileall -q isa lowering sim snitch_backend
	touch $@ $(VENV)/.emulator

# The name finds the package that is already installed, so this adds only the tools.
$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/pip install -q "snitch-backend[dev]"
	touch $@

clean:
	rm -rf build dist *.egg-info $(VENV)/.emulator
	find sim -name '*.so' -delete
