---
# Summary: Write another tool's file as a cluster file.
- name: Check the command
  ansible.builtin.import_playbook: common/check.yml
  vars:
    __ray_command: convert

- name: Convert another tool's file
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Write it as an inventory file, and account for every setting
      rayfleet.cluster.ray_convert:
        src: "{{ ray_convert_src | default('') }}"
        dest: "{{ ray_convert_dest | default('') }}"
        overwrite: "{{ ray_convert_overwrite | default(false) }}"
