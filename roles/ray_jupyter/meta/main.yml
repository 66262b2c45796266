---
galaxy_info:
  author: The rayfleet maintainers
  description: JupyterLab on the head, with a kernel that joins Ray
  license: GPL-3.0-or-later
  min_ansible_version: "2.19.4"
dependencies: []
