# Each target does all of its own set-up. The first run also installs CmdStan, if there is none.
PYTHON ?= python3
BIN := .venv/bin
NEW := .venv-arviz1
LOWEST := build/lowest
STUDIO := build/label-studio
BAMBI := build/bambi
PYTORCH := build/pytorch
FIGURES := build/figures
FUZZ_SECONDS ?= 300
# The tests of `make quick`, which touch every layer and compile no further program.
QUICK := $(addprefix tests/,selection evaluation features formats released models/logistic \
	models/test_arviz.py models/test_calibration.py models/test_stored.py \
	labelling/test_learner.py labelling/test_select.py project/test_labels.py \
	cli/test_config.py test_layout.py test_tags.py)

.PHONY: demo test quick test-code test-slow test-browser programs lint lint-page test-arviz1 wheel-installed test-lowest test-label-studio test-bambi test-pytorch fuzz figures clean

demo: .venv/installed
	rm -rf build/demo && mkdir -p build/demo
	$(BIN)/stanal select examples/reviews.csv --classes pos,neg --batch 20 --out build/demo/round1.csv
	$(BIN)/python examples/answer.py build/demo/round1.csv
	$(BIN)/stanal select examples/reviews.csv --labels build/demo/round1.csv --batch 20 --out build/demo/round2.csv
	$(BIN)/python examples/answer.py build/demo/round2.csv
	$(BIN)/stanal fit examples/reviews.csv --labels build/demo/round1.csv --labels build/demo/round2.csv --out build/demo/model.nc
	$(BIN)/stanal predict build/demo/model.nc examples/reviews.csv --out build/demo/predictions.csv
	head -n 5 build/demo/predictions.csv

# Side by side, since compiling and installing each leave a core idle at times.
test: .venv/dev-installed
	$(MAKE) -j3 test-code test-arviz1 lint

quick: programs lint
	STANAL_CORPORA= $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal -m "not slow" $(QUICK)

test-code: programs
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal -m "not slow"

programs: .venv/dev-installed
	$(BIN)/stanal doctor

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# These two need more than Python: Chromium, and npm.
test-browser: programs
	command -v chromium || command -v chromium-browser
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal -m browser

lint-page:
	npm ci --silent
	npx biome ci --error-on-warnings
	npx tsc

# ArviZ 1.x needs Python 3.12, so it gets an environment of its own, with stanal from a wheel.
test-arviz1: programs wheel-installed
	$(NEW)/bin/pytest -q -p no:cacheprovider -o pythonpath= tests/models/test_arviz.py tests/models/test_saving.py tests/models/crf/test_arviz.py tests/selection/test_foreign.py

wheel-installed: .venv/dev-installed $(NEW)/created
	rm -rf build/wheel && $(BIN)/python -m pip wheel -q --no-deps -w build/wheel .
	$(NEW)/bin/python -m pip install -q --no-compile build/wheel/*.whl "arviz[h5netcdf]>=1" pytest
	$(NEW)/bin/python -m pip install -q --force-reinstall --no-deps build/wheel/*.whl

# The next six are slow, and are not part of `make test`.
test-slow: programs
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal -m "slow and not browser"

test-lowest: $(BIN)/uv
	rm -rf $(LOWEST) && $(PYTHON) -m venv $(LOWEST)
	$(BIN)/uv pip install -q -p $(LOWEST) --resolution lowest-direct -r pyproject.toml --extra parquet --extra dask
	$(BIN)/uv pip install -q -p $(LOWEST) --no-deps .
	$(MAKE) demo BIN=$(LOWEST)/bin
	$(LOWEST)/bin/stanal status examples/reviews.csv --labels build/demo/round1.csv --model naive-bayes
	$(LOWEST)/bin/stanal select examples/reviews.csv --labels build/demo/round1.csv --features embeddings+tfidf --out build/demo/round3.xlsx
	$(LOWEST)/bin/stanal study active examples/reviews.csv --labels examples/answers.csv --strategy maxgec --budget 20 --repeats 2 --out build/demo/study
	$(LOWEST)/bin/stanal fit examples/sentences_test.conll --features embeddings --out build/demo/tagger.nc
	$(LOWEST)/bin/stanal evaluate build/demo/tagger.nc examples/sentences_answers.conll --out build/demo/scores.parquet

test-label-studio: $(BIN)/uv
	$(BIN)/uv venv -q --allow-existing -p $(BIN)/python $(STUDIO)
	$(BIN)/uv pip install -q -p $(STUDIO) label-studio
	$(BIN)/python checks/label_studio.py $(STUDIO)/bin/label-studio

test-bambi: $(BIN)/uv $(NEW)/created
	$(BIN)/uv venv -q --allow-existing -p $(NEW)/bin/python $(BAMBI)
	$(BIN)/uv pip install -q -p $(BAMBI) --prerelease disallow bambi -e .
	$(BAMBI)/bin/python checks/bambi_fit.py

test-pytorch: $(BIN)/uv
	$(BIN)/uv venv -q --allow-existing -p $(BIN)/python $(PYTORCH)
	$(BIN)/uv pip install -q -p $(PYTORCH) -e ".[dev,sentence-transformers]"
	$(PYTORCH)/bin/pytest -q -m pytorch

fuzz: .venv/installed
	$(BIN)/python -m pip install -q atheris
	mkdir -p build/fuzz/inputs
	$(BIN)/python checks/fuzz.py build/fuzz/inputs -max_total_time=$(FUZZ_SECONDS) -max_len=600 -timeout=10 -artifact_prefix=build/fuzz/

# Hours of work, which resumes where it stopped. ONLY=speed limits it to scripts with that in their name.
figures: $(BIN)/uv
	$(BIN)/uv venv -q --allow-existing -p $(BIN)/python $(FIGURES)
	$(BIN)/uv pip install -q --compile-bytecode -p $(FIGURES) -e ".[dev,benchmark,sentence-transformers]"
	$(FIGURES)/bin/python -m compileall -q stanal
	$(FIGURES)/bin/stanal doctor
	$(FIGURES)/bin/python -m analysis.figures "$(STANAL_CORPORA)" $(ONLY)

.venv/bin/uv: .venv/installed
	$(BIN)/python -m pip install -q uv
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/dev-installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch .venv/installed $@

$(NEW)/created: | .venv/dev-installed
	$(BIN)/python .ci/newer_python.py $(NEW)
	touch $@

clean:
	rm -rf .venv $(NEW) build node_modules
