# Each target sets up what it needs, in a virtual environment inside this folder.
PYTHON ?= python3

.PHONY: demo docs test test-lowest lint

demo: .venv-demo/installed
	.venv-demo/bin/rankfill demo

# Any warning fails the build: a broken link or anchor, a page outside the menu, a bad docstring.
docs: .venv/installed
	.venv/bin/sphinx-build --fresh-env --fail-on-warning --quiet docs build/docs
	@echo "Open build/docs/index.html"

test: .venv/installed
	.venv/bin/pytest -n auto

# The readers, intake and the commands, on the oldest releases that pyproject.toml allows.
test-lowest: .venv-lowest/installed
	.venv-lowest/bin/pytest -n auto tests/files tests/data tests/cli/test_types.py

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install --quiet --editable .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable ".[dev]"
	touch $@

.venv-lowest/installed: pyproject.toml
	$(PYTHON) -m venv .venv-lowest
	sed -nE '/^dependencies/,/^dev/ s/.*"([a-z0-9-]+)>=([0-9.]+)".*/\1==\2/p' $< > .venv-lowest/pins
	.venv-lowest/bin/python -m pip install --quiet --constraint .venv-lowest/pins \
		--editable ".[survey]" hypothesis pytest-xdist xlsxwriter
	touch $@
