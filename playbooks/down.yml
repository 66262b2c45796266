---
# The inventory decides which playbook of targets/ runs: hosts_down.yml, cloud_down.yml or scheduler_down.yml.
- name: Remove the cluster
  ansible.builtin.import_playbook: targets/{{ groups | rayfleet.cluster.target }}_down.yml
