"""`doctor` on a cloud cluster that has no VMs yet."""

from cloud_driver import Ansible
from lab.clouds.fixtures import gcp  # noqa: F401


def test_doctor_names_the_quota_that_would_stop_up_and_writes_nothing(gcp, tmp_path):  # noqa: F811
    ansible = Ansible(tmp_path)
    gcp.set_quota("PREEMPTIBLE_CPUS", 2)
    done = ansible.run("ansible-playbook", "playbooks/doctor.yml", "-i", "inventories/gcp", ok=False)
    assert "of the quota PREEMPTIBLE_CPUS" in " ".join(done.stdout.split())
    assert "no head yet" in done.stdout
    assert gcp.writes() == [] and not (ansible.home / ".rayfleet").exists()
