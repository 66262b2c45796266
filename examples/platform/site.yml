---
- name: Run Ray on the compute hosts
  hosts: compute_head:compute_nodes
  gather_facts: false
  roles:
    - role: firewall
      tags: firewall
    - rayfleet.cluster.ray_driver
    - rayfleet.cluster.ray_env
    - rayfleet.cluster.ray_node
  tasks:
    - name: Tell our other tools where Ray is
      ansible.builtin.copy:
        dest: /etc/ray-cluster.json
        content: "{{ cluster | to_nice_json }}\n"
        mode: "0644"
      vars:
        cluster:
          address: "{{ rayfleet_cluster.address }}"
          dashboard_url: "{{ rayfleet_cluster.dashboard_url }}"
          python: "{{ rayfleet_cluster.python }}"
          user: "{{ rayfleet_cluster.user }}"
          token_file: "{{ rayfleet_cluster.token_file }}"
      become: true
  handlers:
    - name: Record the restart in the system log
      ansible.builtin.command: logger --tag platform Ray was restarted
      changed_when: true
      listen: ray_restarted
