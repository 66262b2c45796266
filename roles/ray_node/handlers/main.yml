---
# Ansible refuses to notify a topic that nobody listens to, so the role listens itself.
- name: Ray was started or restarted
  ansible.builtin.meta: noop
  listen: ray_restarted
