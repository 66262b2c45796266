---
- name: Check the settings
  ansible.builtin.import_tasks: settings.yml

- name: Probe the hosts, unless an earlier role in this play has done so
  ansible.builtin.include_tasks: probe.yml
  when: __ray_plan.ids[inventory_hostname] | default('') != __ray.id
  tags: always
