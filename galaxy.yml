---
namespace: decaf
name: gpu
version: 0.3.0
readme: README.md
description: Make CPU-only Linux hosts look like NVIDIA GPU nodes, and break those GPUs on command
authors: [The Decaf contributors]
license_file: LICENSE
repository: ""
tags: [linux, infrastructure, monitoring, gpu, nvidia, testing]
build_ignore:
  - .*
  - "*/__pycache__"
  - model/decaf_model/_native
  - build
  - decaf-report
  - dist
  - playbooks/collections
  - tests
