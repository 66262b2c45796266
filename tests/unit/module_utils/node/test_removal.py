"""What `down` says about hosts."""

from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher.trees import Left
from ansible_collections.rayfleet.cluster.plugins.module_utils._node.remove import Removal
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._commands.removal import summary


def test_hosts_with_the_same_outcome_share_a_line():
    home, mount = Left("/home", "it holds files that jobs wrote"), Left("/data", "it is a mount")
    hosts = {"a": Removal(["the node"], [home, mount]), "b": Removal(["the node", "packages"], [home])}
    assert summary("red", {**hosts, "c": Removal([], [])}, ["d"], check=False) == [
        "Removed the cluster red from a, b: the node, packages.",
        "There was nothing of the cluster red to remove on c.",
        "Left on a, b, because it holds files that jobs wrote: /home",
        "Left on a, because it is a mount: /data",
        "The cluster may still run on d. Fix the error above and run down again.",
    ]


def test_a_thousand_different_hosts_take_two_lines():
    hosts = {f"w{n}": Removal(["the node"], [Left(f"/data/{n}", "it is a mount")]) for n in range(1000)}
    removed, left = summary("red", hosts, [], check=True)
    assert removed == "Would remove the cluster red from w0, w1, w2, w3, w4 and 995 more: the node."
    assert left.endswith("/data/4 and 995 more")
