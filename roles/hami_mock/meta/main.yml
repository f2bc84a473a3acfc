---
galaxy_info:
  author: The Decaf contributors
  description: Register HAMi's resources with an installed kubelet
  license: Apache-2.0
  min_ansible_version: "2.17"
  platforms:
    - {name: Debian, versions: [trixie]}
dependencies: []
