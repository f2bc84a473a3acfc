---
# Three gb200 hosts in two cliques, with IMEX from an archive of the lab's own.
scenario:
  name: fabric
ansible:
  playbooks:
    prepare: prepare.yml
