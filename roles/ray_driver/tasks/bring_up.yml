---
- name: Install and load the driver
  become: "{{ __ray.become }}"
  block:
    - name: Install the driver, or wait for it
      rayfleet.cluster.ray_driver:
        settings: "{{ __ray.settings }}"
      register: __ray_driver

    - name: Reboot for the driver
      ansible.builtin.reboot:
        msg: "rayfleet: {{ __ray_driver.reboot }}"
        reboot_timeout: "{{ __ray.settings.join_timeout }}"
      when: __ray_driver.reboot | length > 0

    - name: Wait for the driver after the reboot
      rayfleet.cluster.ray_driver:
        settings: "{{ __ray.settings }}"
      when: __ray_driver.reboot | length > 0
