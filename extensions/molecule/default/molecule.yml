---
# The playbooks, on stock SSH hosts.
ansible:
  playbooks:
    verify: ../shared/verify.yml
    cleanup: ../shared/down.yml
