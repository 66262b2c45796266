---
namespace: rayfleet
name: cluster
version: 0.3.0
readme: README.md
authors:
  - The rayfleet maintainers
description: Turn a laptop, SSH hosts or cloud VMs into a Ray cluster with one playbook run
license:
  - GPL-3.0-or-later
tags: [ray, cluster, cloud, infrastructure, linux]
repository: https://example.invalid/rayfleet
dependencies: {}
build_ignore:
  - .*
  - "*/__pycache__"
  # What a user of the clone leaves in it: an inventory, or a bundle of logs.
  - "*.ini"
  - "*.tar.gz"
  - Makefile
  - ansible.cfg
  - benchmarks
  - collections
  - dist
  - execution-environment.yml
  - extensions
  - pyproject.toml
  - rayfleet
  - requirements-dev.txt
  - site.yml
  - tests
  - tools
