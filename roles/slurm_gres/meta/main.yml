---
galaxy_info:
  author: The Decaf contributors
  description: Describe the GPUs to an installed Slurm, and drain the node when they fail
  license: Apache-2.0
  min_ansible_version: "2.17"
  platforms:
    - {name: Debian, versions: [trixie]}
dependencies: []
