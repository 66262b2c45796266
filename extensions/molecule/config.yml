---
# Every scenario runs inside the lab, which makes the hosts and takes them away: tests/lab/run -- molecule test -s NAME
prerun: false
ansible:
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/collections
    ANSIBLE_PIPELINING: "true"
    ANSIBLE_CALLBACK_RESULT_FORMAT: yaml
    ANSIBLE_DISPLAY_SKIPPED_HOSTS: "false"
    ANSIBLE_PYTHON_INTERPRETER: auto_silent
  executor:
    args:
      ansible_playbook:
        - --inventory=${LAB_INVENTORY}
scenario:
  test_sequence:
    - converge
    - idempotence
    - verify
    - cleanup
