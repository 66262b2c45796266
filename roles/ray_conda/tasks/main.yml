---
- name: Install the conda environment
  ansible.builtin.include_tasks: environment.yml
  when: "[ray_conda_env, ray_conda_packages, ray_conda_file] is any"
  tags: always
