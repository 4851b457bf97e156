# docs/install.md has the same commands for Windows, and for an environment of your own.
PYTHON ?= python3
PY = .venv/bin/python
PAPERMILL = $(PY) -m papermill --log-level WARNING
FIGURES = 07_figure_1_paths 08_figure_2_attacks 09_figure_3_wrong_kappa 10_figure_4_convergence 11_exact_optimum
FITTED = Fitted map: selected so that the claims come out. Neither the real map of the paper nor a typical one.
COURSE ?= course
TEACH = $(PY) -m tools.course --course "$(COURSE)"
GRADING = $(if $(TIMEOUT),--timeout $(TIMEOUT)) $(if $(WORKERS),--workers $(WORKERS)) $(if $(filter-out 0,$(CONFINE)),--confine)
GRADING += $(if $(ROSTER),--roster "$(ROSTER)")

.PHONY: figures fitted lab test test-slow test-lowest audit league book notebooks assignments grade mark bench FORCE

figures: .venv/installed | output
	@$(MAKE) --no-print-directory -j 2 $(addprefix draw-,$(FIGURES))

# Two queues of about equal length, since much of a chapter (imports, compiling, drawing) uses one core. Chapters 09 and
# 11 reuse whatever runs chapter 08 has stored: most of them, by the time that chapter 11 asks.
draw-11_exact_optimum: draw-07_figure_1_paths
draw-10_figure_4_convergence: draw-08_figure_2_attacks
draw-09_figure_3_wrong_kappa: draw-10_figure_4_convergence
draw-%:
	$(PAPERMILL) --no-progress-bar --no-request-save-on-cell-execute notebooks/$*.ipynb output/$*.ipynb \
		-p output_dir figures $(if $(filter 07_% 10_%,$*),,-p store output/store)

fitted: .venv/installed | output
	for name in $(wordlist 1,4,$(FIGURES)); do $(PAPERMILL) notebooks/$$name.ipynb output/fitted_$$name.ipynb \
		-p map_file notebooks/fitted-map.txt -p label "$(FITTED)" -p output_dir figures/fitted || exit 1; done

lab: .venv/installed
	$(PY) -m jupyterlab --ServerApp.root_dir=. notebooks/00_start_here.ipynb

test: .venv/test-installed
	$(PY) -m ruff check && $(PY) -m ruff format --check && $(PY) -m mypy
	$(PY) -m pytest --nbval -n 2 --dist loadfile

test-slow: .venv/test-installed
	$(PY) -m pytest -m slow -n 2 -o timeout=3600 -o faulthandler_timeout=3660

test-lowest: .venv-lowest/installed | output
	.venv-lowest/bin/python -m pytest -n 2 --dist loadfile $(filter-out tests/course/ %/__pycache__/,$(wildcard tests/*/))
	.venv-lowest/bin/python -m papermill --log-level WARNING notebooks/05_q_kappa.ipynb output/lowest.ipynb

audit: .venv/installed | output
	$(PAPERMILL) notebooks/12_do_the_claims_hold.ipynb output/audit.ipynb -p recompute true -p store output/store -p output_dir figures

league: .venv/installed | output
	$(PAPERMILL) notebooks/17_which_method.ipynb output/league.ipynb \
		-p episodes 20000 -p maps 16 -p tuning_maps 4 -p most_agents 8 -p store output/store -p output_dir figures

book: .venv/book-installed
	rm -rf build/book
	$(PY) tools/book.py

notebooks: .venv/installed
	$(PY) tools/save_notebooks.py notebooks/*.ipynb

assignments: .venv/test-installed
	$(TEACH) assignments

grade: .venv/test-installed
	$(TEACH) grade "$(SUBMISSIONS)" $(GRADING)

mark: .venv/test-installed
	$(TEACH) mark

bench: .venv-bench/installed
	.venv-bench/bin/python benchmarks/run.py

# An environment is sound if its Python runs, has pip, is new enough, and is the one that PYTHON names, if that was given.
NEW_ENOUGH = import sys; sys.exit(sys.version_info < (3, 11))
CHOSEN = $(filter command,$(origin PYTHON))
sound = $(1)/bin/python -c 'import pip; $(NEW_ENOUGH)' 2>/dev/null $(if $(CHOSEN),&& test "`$(1)/bin/python -V`" = "`'$(PYTHON)' -V`")

# Its stamp holds this folder's path, since an editable install does not survive a move.
stale = $(shell test -f $(1)/installed && test "`cat $(1)/installed`" = "`pwd -P`" && $(call sound,$(1)) || echo FORCE)

define install
	@$(call sound,$(@D)) || { \
		'$(PYTHON)' -c '$(NEW_ENOUGH)' || { echo "robustlib needs Python 3.11 or later, and $(PYTHON) is not that." \
			"Name another, as in: make $(MAKECMDGOALS) PYTHON=python3.13" >&2; exit 1; }; \
		echo "$(PYTHON) -m venv --clear $(@D)"; '$(PYTHON)' -m venv --clear $(@D); }
	@rm -f $@
	$(@D)/bin/python -m pip install --quiet -r $<
endef

.venv/installed: requirements.txt pyproject.toml $(call stale,.venv)
	$(install)
	@pwd -P > $@

.venv/book-installed: requirements-book.txt .venv/installed
	$(PY) -m pip install --quiet -r $< && touch $@

.venv/test-installed: requirements-test.txt requirements-book.txt .venv/installed
	$(PY) -m pip install --quiet -r $< && touch $@ .venv/book-installed

.venv-lowest/installed: requirements-lowest.txt pyproject.toml $(call stale,.venv-lowest)
	$(install)
	@pwd -P > $@

.venv-bench/installed: benchmarks/requirements.txt pyproject.toml $(call stale,.venv-bench)
	$(install)
	.venv-bench/bin/python -m pip install --quiet --no-deps bettermdptools==0.9.0  # it pins an old NumPy
	@pwd -P > $@

output:
	mkdir output
