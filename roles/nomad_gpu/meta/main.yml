---
galaxy_info:
  author: The Decaf contributors
  description: Give an installed Nomad client a GPU device plugin
  license: Apache-2.0
  min_ansible_version: "2.17"
  platforms:
    - {name: Debian, versions: [trixie]}
dependencies: []
