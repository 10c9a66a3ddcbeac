PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint peers

setup: .venv/ready

.venv/ready: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

demo: setup
	$(BIN)/python recipes/demo_data.py experiments/demo_data
	$(BIN)/stacker run experiments/demo_data --metric rmse --budget 20s

# The tests start many processes, which should not each compile the package.
test: setup
	$(BIN)/python -m compileall -q stacker
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tools that the benchmarks compare with. Ray is left out on purpose.
peers:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet torch==2.13.0 'autogluon.tabular[lightgbm,catboost,fastai]==1.6.3' xgboost-cpu flaml==2.8.0
