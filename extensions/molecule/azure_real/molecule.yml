---
# The same life on a real subscription. It costs money, and runs only with the variables that docs/azure.md names.
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/inventory
  playbooks:
    converge: ../default/converge.yml
    verify: ../shared/verify.yml
    # Without this line Molecule skips every side effect below, and passes.
    side_effect: ../shared/cloud/grow.yml
scenario:
  test_sequence:
    - prepare
    - converge
    - verify
    - idempotence
    - side_effect ../shared/cloud/grow.yml
    - verify
    - side_effect ../shared/cloud/shrink.yml
    - verify
    - cleanup
