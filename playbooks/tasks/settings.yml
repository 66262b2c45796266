---
# On Slurm and Kubernetes the host is no node, and each command reads the settings itself.
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: __ray
  when: rayfleet_scheduler is undefined
