---
# A cluster's whole life on the stand-in: tests/lab/run --cloud azure --baked -- molecule test -s azure
ansible:
  playbooks:
    converge: ../default/converge.yml
    verify: ../shared/verify.yml
    # Without this line Molecule skips every side effect below, and passes.
    side_effect: ../shared/cloud/grow.yml
    cleanup: ../shared/cloud/down.yml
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
