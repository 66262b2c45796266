---
galaxy_info:
  author: The rayfleet maintainers
  description: Turn a cloud's notice into a drain of Ray
  license: GPL-3.0-or-later
  min_ansible_version: "2.19.4"
dependencies: []
