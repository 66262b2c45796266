---
- name: Require something to send
  ansible.builtin.fail:
    msg: Nothing to sync. Set ray_push or ray_pull, or list ray_file_mounts or ray_git_repos in the inventory.
  run_once: true
  when: ansible_play_hosts | map('extract', hostvars, ['__ray', 'has_code']) is not any

- name: Probe the hosts
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_host
    tasks_from: preflight

- name: Update the code on each node
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_env
    tasks_from: code
