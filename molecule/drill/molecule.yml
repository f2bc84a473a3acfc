---
# A campaign against Prometheus, its exporters and a remediation playbook, and its score.
ansible:
  playbooks:
    prepare: prepare.yml
scenario:
  name: drill
  test_sequence: [destroy, create, prepare, converge, verify, side_effect, destroy]
