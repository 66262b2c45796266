---
- name: Stop monitoring
  hosts: worker1
  gather_facts: false
  become: true
  tasks:
    - name: Remove the files
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_monitoring
        tasks_from: remove

- name: Take the cluster down
  ansible.builtin.import_playbook: rayfleet.cluster.down
  vars:
    # A notebook's kernel is still connected.
    ray_force: true

- name: Look at what is left
  hosts: ray_head:ray_workers
  gather_facts: false
  tasks:
    - name: Find no unit, software, settings or cache
      ansible.builtin.raw: "! find /etc /opt -path /opt/ray -prune -o -name '*rayfleet*' -print 2>/dev/null | grep ."
      register: __left
      changed_when: false
      failed_when: __left.rc != 0 or '~/.rayfleet/ray' | expanduser is exists
