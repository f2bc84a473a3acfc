---
galaxy_info:
  author: The Decaf contributors
  description: Report a node's GPU health as NodeD does
  license: Apache-2.0
  min_ansible_version: "2.17"
  platforms:
    - {name: Debian, versions: [trixie]}
dependencies: []
