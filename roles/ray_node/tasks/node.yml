---
- name: Make each host a node
  become: "{{ __ray.become }}"
  block:
    - name: Leave a running cluster alone unless its hosts are ready
      rayfleet.cluster.ray_quorum:
        workers: "{{ __ray_plan.running }}"
      run_once: true

    - name: Settle on a token
      ansible.builtin.import_tasks: token.yml

    - name: Write a new head's account, settings and unit, and start it
      rayfleet.cluster.ray_node: &node
        settings: "{{ __ray.settings }}"
        address: "{{ __ray_probe.address }}"
        cluster: "{{ __ray_plan.cluster }}"
        token: "{{ __ray_token.token }}"
        env_vars: "{{ ray_env_vars }}"
        index_url: "{{ ray_pip_index_url | default(none) }}"
        python: "{{ __ray_env.python | default(none) if ansible_check_mode else none }}"
        start: "{{ __ray_node_at_once }}"
      any_errors_fatal: true
      when: __ray_node_new_head

    - name: Write the account, settings and unit
      rayfleet.cluster.ray_node: *node
      register: __ray_node
      when: not __ray_node_new_head and not __ray_node_settled

    - name: Plan the order of starts
      rayfleet.cluster.ray_quorum:
        batches: true
      run_once: true
      register: __ray_order

    - name: Start the head, then the workers in batches
      ansible.builtin.include_tasks: start.yml
      loop: "{{ __ray_order.batches }}"
      loop_control:
        loop_var: __ray_batch
        index_var: __ray_step
        label: "{{ __ray_batch.hosts | length }} at once"

    - name: Prove that every node runs a task
      rayfleet.cluster.ray_proof:
      delegate_to: "{{ __ray.head if __ray.head in ansible_play_batch else ansible_play_batch[0] }}"
      run_once: true
      when: not ansible_check_mode and rayfleet_cloud is undefined  # a cloud's workers are proved later

- name: Forget the probes, which this run has outdated
  ansible.builtin.set_fact:
    __ray_plan: {}
  run_once: true
