# Each target makes its own .venv first.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench reference evidence pictures

demo: .venv/.product
	$(BIN)/twin run flair-7t
	$(BIN)/twin compare policies --set subjects=40

test: .venv/.tools
	$(BIN)/python -m compileall -q twin motion_models sequences policies
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.tools
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[bench]"
	set -e; for script in benchmarks/[a-z]*.py; do echo "== $$script"; $(BIN)/python $$script; done

reference: .venv/.product
	$(BIN)/python -X utf8 scripts/write_reference.py > docs/reference.md

evidence: .venv/.tools
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[bench]"
	$(BIN)/python scripts/write_evidence.py --jobs 2 $(ONLY)

pictures: .venv/.product
	$(BIN)/python scripts/draw_pictures.py

.venv/.product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.tools: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@ .venv/.product
