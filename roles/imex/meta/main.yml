---
galaxy_info:
  author: The Decaf contributors
  description: Place NVIDIA's IMEX archive for the agent to stage
  license: Apache-2.0
  min_ansible_version: "2.17"
  platforms:
    - {name: Debian, versions: [trixie]}
dependencies: []
