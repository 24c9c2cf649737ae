PYTHON ?= python3
BIN := .venv/bin
SAMPLE := datasets/sample
BASE := .venv/base
OUT := out
GENSIM := 4.4.0

.PHONY: demo test lint paper word-vectors

demo: $(BASE)
	$(BIN)/scblock block $(SAMPLE)/tableA.csv $(SAMPLE)/tableB.csv --train $(SAMPLE)/train.csv \
		--valid $(SAMPLE)/valid.csv -o $(OUT)/pairs.csv --report $(OUT)/report.html
	$(BIN)/scblock evaluate $(OUT)/pairs.csv --truth $(SAMPLE)/matches.csv
	$(BIN)/scblock match $(SAMPLE)/tableA.csv $(SAMPLE)/tableB.csv -o $(OUT)/matches.csv --clusters $(OUT)/entities.csv

# The two test processes share the cores, so a thread that waits must not spin.
test: .venv/dev
	OMP_WAIT_POLICY=PASSIVE OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# SC-Block with the published settings. It has its own environment, because .venv has the CPU build of torch.
paper: $(OUT)/paper-venv/installed
	$(OUT)/paper-venv/bin/python -m benchmarks.paper --profile paper --blockers scblock --matchers none

$(OUT)/paper-venv/installed: setup.cfg
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -e . pandas pooch
	touch $@

# gensim has no wheel for Python 3.14 or later, and the C files in its source are too old to compile. Without them, its
# build runs Cython again. Its Levenshtein index has no Cython source there, and is left out.
word-vectors:
	work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && source=$$work/gensim-$(GENSIM) \
		&& $(PYTHON) -m pip download -q --no-deps --no-binary gensim -d $$work gensim==$(GENSIM) \
		&& tar -xzf $$source.tar.gz -C $$work \
		&& find $$source/gensim \( -name '*.c' -o -name '*.cpp' \) -delete \
		&& sed -i.old -e /fastss/d -e /levenshtein/d $$source/setup.py $$source/gensim/similarities/__init__.py \
		&& $(PYTHON) -m pip install -q $$source

# uv knows where torch's CPU build is. Where that is out of reach, pip takes the usual build.
.venv/base: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q uv
	-$(BIN)/uv pip install -q --python $(BIN)/python --torch-backend cpu torch
	$(BIN)/pip install -q -e .
	touch $@

.venv/dev: .venv/base
	$(BIN)/pip install -q -e '.[dev]'
	$(BIN)/pip show -q gensim 2>/dev/null || $(MAKE) word-vectors PYTHON=$(BIN)/python
	touch $@
