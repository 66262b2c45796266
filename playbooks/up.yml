---
# Summary: Make the cluster, or bring it in line with its file.
# The inventory decides which playbook of targets/ runs: hosts_up.yml, cloud_up.yml or scheduler_up.yml.
- name: Bring up the cluster
  ansible.builtin.import_playbook: targets/{{ groups | rayfleet.cluster.target }}_up.yml
