PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/.installed
PIP_INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: book test test-code test-running test-chapters lint refresh benchmark

book: $(INSTALLED)
	$(BIN)/qpkg book

# Jobs of one thread and of about equal length keep two cores busy to the end.
test: lint
	OMP_NUM_THREADS=1 $(MAKE) -j3 test-code test-running test-chapters

test-code: $(INSTALLED)
	$(BIN)/pytest -q --ignore tests/running

# This also builds the site, from the committed outputs.
test-running: $(INSTALLED)
	$(BIN)/pytest -q tests/running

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
