---
galaxy_info:
  author: The rayfleet maintainers
  description: Scales a cloud cluster from its head, and ends it at a limit
  license: GPL-3.0-or-later
  min_ansible_version: "2.19.4"
dependencies: []
