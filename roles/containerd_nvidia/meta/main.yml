---
galaxy_info:
  author: The Decaf contributors
  description: Make NVIDIA's runtime containerd's default handler
  license: Apache-2.0
  min_ansible_version: "2.17"
  platforms:
    - {name: Debian, versions: [trixie]}
dependencies: []
