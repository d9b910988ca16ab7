PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PIP_INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: book test test-code test-chapters lint refresh benchmark

book: $(INSTALLED)
	$(BIN)/qpkg book

# Two jobs of one thread finish sooner than one job of two.
test: lint
	OMP_NUM_THREADS=1 $(MAKE) -j2 test-code test-chapters

# This also builds the site, from the committed outputs.
test-code: $(INSTALLED)
	$(BIN)/pytest -q

test-chapters: $(INSTALLED)
	rm -rf notebooks/_build
	$(BIN)/pytest -q --nbval --nbval-current-env --nbval-sanitize-with notebooks/sanitize.cfg notebooks

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Store new outputs in the notebooks you changed: make refresh CHAPTERS="kws bloch"
refresh: $(INSTALLED)
	$(BIN)/python scripts/refresh.py $(CHAPTERS)

benchmark: $(INSTALLED)
	$(BIN)/python benchmarks/run.py $(RECORDINGS)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(if $(TORCH_INDEX),$(PIP_INSTALL) --index-url $(TORCH_INDEX) --no-deps torch)
	$(PIP_INSTALL) --editable ".[test]"
	touch $@
