---
- name: Run a job on every node
  ansible.builtin.import_playbook: rayfleet.cluster.submit
  vars:
    ray_entrypoint: python everywhere.py {{ groups.ray_workers | length + 1 }}
    ray_working_dir: "{{ lookup('ansible.builtin.env', 'MOLECULE_PROJECT_DIRECTORY') }}/extensions/molecule/shared/job"
