---
# A real Slurm, with gres.conf and the health check.
scenario:
  name: slurm
ansible:
  playbooks:
    prepare: prepare.yml
