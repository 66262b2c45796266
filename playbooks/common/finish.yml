---
- name: Set up JupyterLab
  hosts: ray_head
  gather_facts: false
  tasks:
    - name: Set it up or remove it, as ray_jupyter says
      ansible.builtin.include_role:
        name: rayfleet.cluster.ray_jupyter
        tasks_from: configure
      when: ray_jupyter | default(none) not in [none, '']
      tags: ray_start

# A run gets here only if the cluster was verified. Clearing the errors in the play that verifies would let an
# unreachable host resume that play, and any play after this one would mark it as unreachable again.
- name: Done
  hosts: ray_head:ray_workers
  gather_facts: false
  tasks:
    - name: Succeed without the workers that ray_min_workers allows to be missing
      ansible.builtin.meta: clear_host_errors
      when: not ansible_check_mode
      tags: ray_verify
