---
galaxy_info:
  author: The rayfleet maintainers
  description: Python, Ray and your packages, identical on every node
  license: GPL-3.0-or-later
  min_ansible_version: "2.19.4"
dependencies: []
