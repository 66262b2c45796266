---
# The roles alone, in somebody else's playbook and under their group names.
ansible:
  playbooks:
    verify: ../shared/verify.yml
