---
# This role opens only SSH. ray_node finds ufw active, and opens Ray's ports to the cluster's members.
- name: Close all ports but SSH
  become: true
  block:
    - name: Install ufw
      ansible.builtin.apt:
        name: ufw
        cache_valid_time: 86400

    - name: Allow SSH
      ansible.builtin.command: ufw allow 22/tcp
      register: firewall_rule
      changed_when: "'Skipping' not in firewall_rule.stdout"

    - name: Read the firewall's state
      ansible.builtin.command: ufw status
      register: firewall_state
      changed_when: false

    - name: Enable the firewall
      ansible.builtin.command: ufw --force enable
      when: "'inactive' in firewall_state.stdout"
      changed_when: true
