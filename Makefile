PYTHON ?= python3
# onnxruntime would otherwise send usage data when a test imports it directly.
export ORT_DISABLE_TELEMETRY = 1
# Tests and benchmarks start many processes. Without cached bytecode, each would compile edgeguard again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-unit test-full simulate lint docs test-peers test-vm test-arm bench drill soak

demo: .venv/.demo
	.venv/bin/edgeguard demo

# Most tests wait on real processes, so four run side by side even on two cores. Idle ones take over from busy ones.
test: .venv/.dev
	.venv/bin/pytest -n 4 --dist worksteal

test-unit: .venv/.dev
	.venv/bin/pytest -n auto --dist worksteal tests/unit

# The tests that the quick suite repeats a few times, repeated hundreds of times.
test-full: .venv/.dev
	EDGEGUARD_FULL_SIZE=1 .venv/bin/pytest -s \
		-k "any_moment_of_an_apply or no_event_is_lost or broker_frozen or recoveries_leak or one_result_through_kills or each_parser or flipped_byte"

# A failure names its seed. `python -m proofs.simulation --first SEED --seeds 1` then tells its story.
simulate: .venv/.dev
	PYTHONPATH=tests .venv/bin/python -m proofs.simulation
	PYTHONPATH=tests .venv/bin/python -m proofs.simulation.plant

lint: .venv/.dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

docs: .venv/.dev
	.venv/bin/python docs/generate.py

test-peers: .venv-peers/.installed
	.venv-peers/bin/pytest tests/peers -o addopts=--import-mode=importlib

test-vm: .venv/.dev
	.venv/bin/pytest tests/vm -o addopts=--import-mode=importlib

test-arm: .venv/.dev
	.venv/bin/pytest tests/arm -o addopts=--import-mode=importlib

drill: .venv/.dev
	PYTHONPATH=tests .venv/bin/python -m proofs.drill
	PYTHONPATH=tests .venv/bin/python -m proofs.drill.gate
	PYTHONPATH=tests .venv/bin/python -m proofs.drill.kills plc
	PYTHONPATH=tests .venv/bin/python -m proofs.drill.kills folders

soak: .venv/.dev
	PYTHONPATH=tests .venv/bin/python -m proofs.drill.soak

bench: .venv/.dev .venv-peers/.installed
	PYTHONPATH=tests .venv/bin/python -m proofs.benchmarks.side_by_side

# A venv that failed for lack of python3-venv has no pip, and is made again. An old pip warns of sdnotify's
# setup.py. A new one shows setuptools' general note on editable installs as a warning.
.venv/.demo .venv/.dev: .venv/.%: pyproject.toml
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --upgrade pip
	PYTHONWARNINGS="ignore:Editable installation" .venv/bin/pip install --quiet -e ".[$*]"
	touch $@

.venv-peers/.installed: pyproject.toml tests/peers/requirements.txt tests/peers/requirements-bare.txt
	test -x .venv-peers/bin/python || $(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet -r tests/peers/requirements.txt
	.venv-peers/bin/pip install --quiet --no-deps -r tests/peers/requirements-bare.txt
	touch $@
