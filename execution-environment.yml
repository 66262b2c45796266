---
# An image for ansible-navigator or AWX. docs/guides/roles.md has the commands.
version: 3
images:
  base_image:
    name: quay.io/centos/centos:stream10
dependencies:
  python_interpreter:
    package_system: python3
    python_path: /usr/bin/python3
  ansible_core:
    package_pip: ansible-core>=2.19.4
  ansible_runner:
    package_pip: ansible-runner
  galaxy:
    collections:
      - name: dist/rayfleet-cluster-0.3.0.tar.gz
        type: file
additional_build_files:
  - src: dist/rayfleet-cluster-*.tar.gz
    dest: dist
