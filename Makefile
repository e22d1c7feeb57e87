PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
LOWEST := .venv/lowest

.PHONY: install test test-lowest lint demo bench simulation-study

install: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[nonmem,cluster,dev]'
	touch $@

test: $(READY)
	$(BIN)/pytest -q -n auto --dist worksteal

# On the lowest release of each dependency that pyproject.toml allows. PYTHON must be 3.11 or 3.12, for their wheels.
test-lowest: $(READY)
	$(BIN)/uv venv --quiet --clear --python $(PYTHON) $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[nonmem,cluster,test]'
	$(LOWEST)/bin/pytest -q -n auto

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The demo needs none of the extras, so it installs nlmeval alone, unless that is there already.
demo:
	@test -x $(BIN)/nlmeval || { echo "Installing nlmeval into .venv"; $(PYTHON) -m venv .venv && $(BIN)/python -m pip install --quiet --editable .; }
	@$(BIN)/nlmeval run configs/phenobarbital/plan.yaml --study demo-phenobarbital

# PEERS gives the paths of those that you have built; see docs/performance.md.
bench: $(READY)
	$(BIN)/python benchmarks/compare_with_peer.py $(PEERS)

simulation-study: $(READY)
	$(BIN)/python benchmarks/study_verdicts.py
	$(BIN)/python benchmarks/study_ranges.py 200
	for part in held_out useless_updates false_criteria best_set; do $(BIN)/python benchmarks/study_conclusions.py $$part || exit; done
	for part in folds small_folds one_rich_subject rich_subject_offset; do $(BIN)/python benchmarks/study_conclusions.py $$part 200 both || exit; done
	$(BIN)/python benchmarks/study_limits.py
	$(BIN)/python benchmarks/estimation_study.py
	$(BIN)/python benchmarks/simulation_study.py
