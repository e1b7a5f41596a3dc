PYTHON ?= python3
UV_VERSION := 0.13.15
BIN := .venv/bin
ENV := .venv/.installed

.PHONY: help env lock generate check dist test test-unit test-integration test-cluster test-sim demo bench bench-live bench-plans bench-backtest bench-speed bench-activator bench-operator bench-scale soak

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 18

env: $(ENV) ## Install Warmline and the development tools into .venv

$(ENV): pyproject.toml requirements/dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Warmline needs Python 3.11 or later: run make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv==$(UV_VERSION)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --requirement requirements/dev.txt --editable .
	@touch $@

COMPILE = $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
lock: ## Pin the dependencies of pyproject.toml in requirements/
	$(COMPILE) --all-extras --group dev --output-file requirements/dev.txt
	$(COMPILE) --constraint requirements/dev.txt --excludes requirements/tools-only.txt --output-file requirements/operator.txt

test-unit: $(ENV) ## Unit tests alone: no cluster, no downloads
	$(BIN)/pytest tests --ignore=tests/sim --numprocesses=auto --maxprocesses=4

test-sim: $(ENV) ## Tests that run the simulator, with a seeded slice of the benchmark
	$(BIN)/pytest tests/sim --numprocesses=auto --maxprocesses=4 --dist=loadfile

generate: $(ENV) ## Write the CRDs, and the reference pages that come from the code and the chart
	$(BIN)/python -m warmline.api.generate
	$(BIN)/python -m scripts.reference

check: $(ENV) ## Lint, types, import layers, generated files, the chart and the workflows
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m warmline.api.generate --check
	$(BIN)/python -m scripts.reference --check
	$(BIN)/python -m e2e.testbed.tools helm lint --strict charts/warmline --values $(firstword $(wildcard charts/warmline/ci/*.yaml))
	$(BIN)/python -m e2e.testbed.tools actionlint $(wildcard .github/workflows/*.y*ml)

dist: $(ENV) ## Build the wheel and the chart into dist/, as a release does
	rm -rf dist
	$(BIN)/python -m scripts.release

test: test-unit test-sim test-integration test-cluster ## All four tiers of tests

test-integration: $(ENV) ## Tests against a real API server and a real Prometheus
	$(BIN)/pytest e2e/integration

test-cluster: $(ENV) ## Tests of the installed chart against real Triton pods
	$(BIN)/pytest e2e/cluster
	$(BIN)/pytest e2e/demo

demo: $(ENV) ## Watch Warmline scale real Triton pods on a throwaway cluster
	@exec $(BIN)/python -m e2e.demo

bench-activator: $(ENV) ## Sleep and wake real Triton pods behind the activator, and hold 5,000 connections; rewrites its tables in docs/
	$(BIN)/python -m benchmarks.activator

bench-operator: $(ENV) ## Measure the operator's memory in its pod
	$(BIN)/python -m benchmarks.operator_memory

bench: $(ENV) ## Warmline against its peers, in simulation; rewrites its tables in docs/
	$(BIN)/python -m benchmarks.contest

bench-live: $(ENV) ## Warmline against the real HPA on real Triton and vLLM pods; rewrites its tables in docs/. CASE=ramp, waves or vllm runs one
	$(BIN)/python -m benchmarks.live $(if $(CASE),--case=$(CASE))

bench-plans: $(ENV) ## Try plans on real Triton and vLLM servers; rewrites its tables in docs/. CASE=triton, batching or vllm runs one
	$(BIN)/python -m benchmarks.plans $(if $(CASE),--case=$(CASE))

bench-backtest: $(ENV) ## Hold backtests of a real Triton run with a rollout against what its client saw; rewrites its tables in docs/
	$(BIN)/python -m benchmarks.backtest

bench-speed: $(ENV) ## Measure the simulator's speed and the cost of one decision; rewrites its tables in docs/
	$(BIN)/python -m benchmarks.speed

bench-scale: $(ENV) ## Measure the operator with 100 and 1,000 policies; rewrites its tables in docs/
	$(BIN)/python -m benchmarks.scale

soak: $(ENV) ## Thirty minutes of changing load and faults on real Triton pods; rewrites its tables in docs/
	@exec $(BIN)/python -m e2e.soak
