---
# Five hosts: a seeded campaign against a watcher, then the recovery ladder.
scenario:
  name: chaos
  test_sequence: [destroy, create, prepare, converge, verify, side_effect, destroy]
ansible:
  playbooks:
    prepare: prepare.yml
