---
galaxy_info:
  author: The rayfleet maintainers
  description: Checks the settings and probes the hosts
  license: GPL-3.0-or-later
  min_ansible_version: "2.19.4"
dependencies: []
