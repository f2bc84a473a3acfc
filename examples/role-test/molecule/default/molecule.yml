---
ansible:
  cfg:
    defaults: {roles_path: "${MOLECULE_PROJECT_DIRECTORY}/roles"}
scenario:
  test_sequence: [destroy, create, prepare, converge, idempotence, verify, destroy]
