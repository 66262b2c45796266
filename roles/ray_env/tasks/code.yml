---
- name: Place the user's code
  become: "{{ __ray.become }}"
  block:
    - name: Resolve the commits and hash the mounted files
      rayfleet.cluster.ray_commits:
        settings_var: __ray
        probe_var: __ray_probe
        leader: "{{ __ray_plan.leader }}"
        published: "{{ hostvars[__ray_plan.leader].__ray_join is defined }}"
      delegate_to: "{{ __ray_plan.leader }}"
      run_once: true
      register: __ray_commits

    - name: Check out the repositories and copy the files
      rayfleet.cluster.ray_code:
        settings: "{{ __ray.settings }}"
        todo: "{{ __ray_commits.hosts[inventory_hostname] }}"
      register: __ray_code
      when: inventory_hostname in __ray_commits.hosts
