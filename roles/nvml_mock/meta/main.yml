---
galaxy_info:
  author: The Decaf contributors
  description: Install the mock NVML library and Decaf's commands
  license: Apache-2.0
  min_ansible_version: "2.17"
  platforms:
    - {name: Debian, versions: [trixie]}
dependencies: []
