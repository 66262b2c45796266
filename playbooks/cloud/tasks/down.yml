---
- name: Delete what was made for the cluster
  ansible.builtin.include_role:
    name: rayfleet.cluster.ray_cloud
    tasks_from: destroy

- name: Empty the controller's cache
  rayfleet.cluster.ray_forget:
    settings:
      state_dir: "{{ rayfleet_cloud.state_dir }}"
