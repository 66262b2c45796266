# `make up ARGS="-i inventories/onprem"` passes its arguments to ansible-playbook.
PYTHON ?= python3
ARGS ?=
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: up down status connect submit sync logs doctor venv test test-lab test-full lint generate bench

up: venv
	.venv/bin/ansible-playbook site.yml $(ARGS)

down status connect submit sync logs doctor: venv
	.venv/bin/ansible-playbook playbooks/$@.yml $(ARGS)

venv: .venv/.requirements

test: .venv/.requirements-dev
	.venv/bin/python tests/run.py $(ARGS)

test-lab: .venv/.requirements-dev
	.venv/bin/python tests/run.py --lab $(ARGS)

test-full: .venv/.requirements-dev
	.venv/bin/python tests/run.py --full $(ARGS)

lint: .venv/.requirements-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy -p ansible_collections.rayfleet.cluster.plugins
	MYPYPATH=tests:tests/support:tools .venv/bin/mypy --follow-imports=silent tools benchmarks examples
	.venv/bin/ansible-lint

generate: venv
	.venv/bin/python tools/generate.py

bench: .venv/.requirements-dev
	.venv/bin/python -m benchmarks $(ARGS)

.venv/.requirements: requirements.txt
	$(PYTHON) tools/bootstrap.py requirements.txt
	touch $@

.venv/.requirements-dev: $(wildcard requirements*.txt)
	$(PYTHON) tools/bootstrap.py requirements-dev.txt
	touch $@ .venv/.requirements
