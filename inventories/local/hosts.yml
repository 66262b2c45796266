---
# The default: a cluster of this machine alone, on loopback, without root.
ray_head:
  hosts:
    localhost:
      ansible_connection: local
      ansible_python_interpreter: "{{ ansible_playbook_python }}"
ray_workers:
