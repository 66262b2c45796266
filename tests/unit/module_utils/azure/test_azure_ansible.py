"""The inventory plugin, the role and the modules, through Ansible's own commands."""

import json
import shlex
import stat
import subprocess

import pytest
import yaml
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure.arm import VM
from cloud_driver import JOIN_KEY, PUBLIC_KEY, ROOT

FILE = {"plugin": "rayfleet.cluster.azure", "name": "demo", "location": "westus2"}
LOCAL = {"ansible_connection": "local", "ansible_python_interpreter": "{{ ansible_playbook_python }}"}
ROLE = {"ansible.builtin.include_role": {"name": "rayfleet.cluster.ray_azure"}}
DESTROY = {"ansible.builtin.include_role": {"name": "rayfleet.cluster.ray_azure", "tasks_from": "destroy"}}
# These VMs are only records, so the head cannot be asked about its jobs.
DESTROY["vars"] = {"ray_force": True}


def expect(*conditions):
    return {"ansible.builtin.assert": {"that": list(conditions), "quiet": True}}


def test_the_example_under_check_prints_the_plan_and_writes_nothing(azure, ansible):
    tasks = [
        expect("groups.ray_head == groups.ray_workers == groups.cpu == []", "rayfleet_cloud.provider == 'azure'"),
        ROLE,
        expect("rayfleet_network_cidr == '10.32.0.0/20'", "rayfleet_surplus == []"),
    ]
    output = ansible.play(ROOT / "inventories/azure", tasks, "--check", "--diff", vars={"rayfleet_join_key": JOIN_KEY})
    assert "pools.cpu: 0 -> 2 (2 x Standard_D2s_v5 Spot at $" in output and "changed=1" in output
    assert azure.writes() == []
    assert not (ansible.home / ".rayfleet").exists()


def test_the_role_goes_up_reruns_unchanged_and_goes_down_and_never_prints_the_key(azure, ansible):
    path = ansible.write("demo.rayfleet.yml", {**FILE, "tags": {"note": "{{ 6 * 7 }}"}})
    tasks = [
        ROLE,
        {"ansible.builtin.meta": "refresh_inventory"},
        expect("groups.ray_head == ['demo-head']", "groups.cpu | length == 2"),
        ROLE,
        DESTROY,
    ]
    secret = ansible.write("secret.yml", {"rayfleet_join_key": JOIN_KEY})
    output = ansible.play(path, tasks, "-vvvv", "--diff", "-e", f"@{secret}")
    assert "changed=2" in output and JOIN_KEY not in output
    assert azure.resources() == []
    (head,) = (
        call["body"] for call in azure.writes() if call["method"] == "PUT" and call["path"].endswith("/demo-head")
    )
    assert head["tags"]["note"] == "{{ 6 * 7 }}"
    state = ansible.home / ".rayfleet/demo"
    (key,) = head["properties"]["osProfile"]["linuxConfiguration"]["ssh"]["publicKeys"]
    assert key["keyData"] == (state / "id_ed25519.pub").read_text().strip()
    assert stat.S_IMODE(state.stat().st_mode) == 0o700
    assert sum("oauth2" in call["path"] and call["method"] == "POST" for call in azure.requests()) <= 1


def test_inventory_has_groups_variables_and_a_checked_way_to_each_vm(azure, fleet, ansible):
    pools = {"big-gpu": {"count": 2, "vars": {"ray_num_cpus": 3}}, "idle": {"count": 0}}
    fleet.up(pools=pools)
    state = ansible.folder / "my 100% state"
    file = {
        **FILE,
        "pools": pools,
        "vars": {"ray_state_dir": str(state), "ray_num_cpus": 1},
        "keyed_groups": [{"key": "rayfleet_size", "prefix": "size"}],
        "groups": {"cheap": "rayfleet_spot"},
        "compose": {"double": "ray_num_cpus * 2"},
        "strict": None,
    }
    saved = "\ufeff" + yaml.safe_dump(file).replace("count: 2", "count: '2'").replace("\n", "\r\n")
    listing = ansible.inventory(ansible.write("demo.rayfleet.yml", saved))
    hosts, vms = listing["_meta"]["hostvars"], {vm.name: vm for vm in fleet.vms()}
    assert listing["ray_workers"]["children"] == ["big_gpu", "idle"]
    assert listing["big_gpu"] == listing["cheap"] and len(listing["size_Standard_D2s_v5"]["hosts"]) == 3
    head, name = vms["demo-head"], listing["big_gpu"]["hosts"][0]
    assert (hosts["demo-head"]["ansible_host"], hosts["demo-head"]["rayfleet_pool"]) == (head.public_address, "head")
    worker = hosts[name]
    assert (worker["ansible_host"], worker["ray_num_cpus"], worker["double"]) == (vms[name].address, 3, 6)
    options = dict(word.split("=", 1) for word in shlex.split(worker["ansible_ssh_common_args"])[1::2])
    assert (options["HostKeyAlias"], options["StrictHostKeyChecking"]) == (vms[name].identity, "accept-new")
    as_ssh_reads_it = ["ssh", "-G", *shlex.split(worker["ansible_ssh_common_args"]), "worker"]
    assert f"userknownhostsfile {state}/known_hosts\n" in subprocess.check_output(as_ssh_reads_it, text=True)
    jump = shlex.split(options["ProxyCommand"])
    assert f"HostKeyAlias={head.identity}" in jump and jump[-1] == head.public_address
    assert len({host["ansible_control_path"] for host in hosts.values()}) == 3


@pytest.mark.full
def test_a_cached_inventory_makes_no_call_until_it_is_flushed(azure, fleet, ansible):
    fleet.up()
    cache = {"cache": True, "cache_plugin": "ansible.builtin.jsonfile", "cache_connection": str(ansible.folder / "c")}
    path = ansible.write("demo.rayfleet.yml", {**FILE, **cache})
    first = ansible.inventory(path)
    fleet.down()
    azure.clear_requests()
    assert ansible.inventory(path) == first and len(first["cpu"]["hosts"]) == 2
    assert azure.requests() == []
    assert "cpu" not in ansible.inventory(path, "--flush-cache")


def test_a_bad_file_stops_ansible_before_any_call(azure, ansible):
    path = ansible.write("demo.rayfleet.yml", {**FILE, "pools": {"cpu": {"cuont": 2}}})
    error = ansible.run("ansible-inventory", "-i", path, "--list", ok=False).stderr
    assert "pools.cpu.cuont is not a known key. Did you mean count?" in " ".join(error.split())
    assert len(error.strip().splitlines()) == 1 and azure.requests() == []


@pytest.mark.full
def test_the_modules_share_options_through_their_action_group(azure, ansible):
    workers = {"subnet_id": "{{ network.subnet_id }}", "count": 2, "custom_data": JOIN_KEY, "public_keys": [PUBLIC_KEY]}
    tasks = [
        {"rayfleet.cluster.azure_network": {"name": "solo", "ssh_cidrs": ["203.0.113.0/24"]}, "register": "network"},
        {"rayfleet.cluster.azure_scale_set": {"name": "solo", **workers}, "register": "workers"},
        expect("workers.vms | map(attribute='address') | sort == ['10.32.0.5', '10.32.0.6']"),
    ]
    defaults = {"group/rayfleet.cluster.azure": {"resource_group": "solo", "location": "westus2"}}
    output = ansible.play("localhost,", tasks, "-vvv", "-e", json.dumps(LOCAL), module_defaults=defaults)
    assert "changed=2" in output and JOIN_KEY not in output


def test_a_limit_is_refused_with_and_without_vms_and_nothing_is_written(azure, fleet, ansible):
    path = ansible.write("demo.rayfleet.yml", FILE)
    done = ansible.run("ansible-playbook", "site.yml", "-i", path, "--limit", "demo-head", ok=False)
    assert " ".join(done.stderr.split()).endswith("Run again without --limit.")
    fleet.up()
    azure.clear_requests()
    done = ansible.run("ansible-playbook", "playbooks/down.yml", "-i", path, "--limit", "cpu", ok=False)
    assert "on a cloud down acts on the whole cluster" in " ".join(done.stdout.split())
    assert azure.writes() == []


def test_status_says_what_is_billed_once_the_head_is_stopped_or_deleted(azure, fleet, ansible):
    def status():
        done = ansible.run("ansible-playbook", "playbooks/status.yml", "-i", path, ok=False)
        nodes = json.loads((ansible.home / ".rayfleet/demo/status.json").read_text())["nodes"]
        return done.stdout.splitlines()[-1], [node["state"] for node in nodes]

    path = ansible.write("demo.rayfleet.yml", FILE)
    fleet.up()
    cloud = fleet.connect()
    cloud.arm.wait(cloud.arm.act("stop", VM, "begin_deallocate", "demo-head"), "stop the head")
    line, states = status()
    assert "demo-head, is stopped" in line and "STILL BILLED: 2 x Standard_D2s_v5, the disks of 3 VMs" in line
    assert states == ["dead", "missing", "missing"]
    cloud.arm.delete(VM, "demo-head")
    line, states = status()
    assert (
        "has been deleted" in line
        and "STILL BILLED: 2 x Standard_D2s_v5, the disks of 2 VMs" in line
        and "or down" in line
    )
    assert states == ["missing", "missing"]
