---
- name: Install the GPU driver
  tags: ray_driver
  block:
    - name: Skip the hosts that have no GPU or a working driver
      ansible.builtin.meta: end_role
      when: not __ray_probe.driver_pending

    - name: Install and load the driver
      ansible.builtin.include_tasks: bring_up.yml
