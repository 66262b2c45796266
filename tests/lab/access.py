"""How the controller reaches the hosts: its key, known_hosts, an SSH configuration and the inventory."""

import json

from . import LAB_DIR, MIRROR_URL, USER, call

HOME = LAB_DIR / "home"
KEY = HOME / ".ssh/id_ed25519"
KNOWN_HOSTS = LAB_DIR / "known_hosts"
SSH_CONFIG = LAB_DIR / "ssh_config"
INVENTORY = LAB_DIR / "inventory.yml"
CONDA_CHANNEL = f"{MIRROR_URL}/conda"
SSH_OPTIONS = {"UserKnownHostsFile": KNOWN_HOSTS, "StrictHostKeyChecking": "yes", "IdentitiesOnly": "yes"}


def new_key(path):
    """Make a key pair and return its public half."""
    call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path)
    return path.with_suffix(".pub").read_text().strip()


def create_home():
    HOME.mkdir(mode=0o700)
    KEY.parent.mkdir(mode=0o700)
    return new_key(KEY)


def inventory(hosts):
    groups = {"ray_head": {"hosts": {}}, "ray_workers": {"hosts": {}}}
    for host in hosts:
        variables = {"ansible_host": host.address, **({"ray_env_path": "/opt/ray"} if host.baked else {})}
        groups["ray_head" if host.name == "head" else "ray_workers"]["hosts"][host.name] = variables
    shared = {
        "ansible_user": USER,
        "ansible_ssh_private_key_file": str(KEY),
        "ansible_ssh_common_args": " ".join(f"-o {name}={value}" for name, value in SSH_OPTIONS.items()),
        "ray_conda_channel": CONDA_CHANNEL,
        "ray_num_cpus": 1,
        "ray_object_store_memory": "100MB",
    }
    return {"all": {"vars": shared, "children": groups}}


def publish(hosts):
    options = {"User": USER, "IdentityFile": KEY, **SSH_OPTIONS}
    ssh_config = [f"Host {host.name}\n  HostName {host.address}\n" for host in hosts]
    ssh_config += ["Host *\n", *(f"  {name} {value}\n" for name, value in options.items())]
    files = {
        KNOWN_HOSTS: "".join(f"{address} {host.host_key}\n" for host in hosts for address in host.addresses()),
        SSH_CONFIG: "".join(ssh_config),
        # JSON is YAML, and tests can load it with either parser.
        INVENTORY: json.dumps(inventory(hosts), indent=2) + "\n",
    }
    for path, text in files.items():
        draft = path.with_suffix(".new")
        draft.write_text(text)
        draft.replace(path)
