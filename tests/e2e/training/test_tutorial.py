"""docs/start/tutorial.md as written, with the command installed outside the checkout, and real PyTorch."""

import os
import re
import signal
import subprocess
import sys
import threading

import pytest
from manual import pages
from ssh_cluster import ROOT, fresh_hosts, run


def install(source, base):
    """Return the folder of the command."""
    if source == "wheel":
        run(["uv", "build", "--wheel", "--python", sys.executable, "--out-dir", base])
        given = next(base.glob("*.whl"))
    else:
        given = f"git+{ROOT.as_uri()}"
    places = {"UV_TOOL_DIR": str(base / "tools"), "UV_TOOL_BIN_DIR": str(base / "bin")}
    run(["uv", "tool", "install", "--python", sys.executable, given], env={**os.environ, **places})
    (base / "bin/uv").symlink_to(ROOT / ".venv/bin/uv")
    return base / "bin"


def type_in(text, folder, env):
    """Run a block in a shell, and press Ctrl-C where its comment says to."""
    cue, output = re.search(r'press Ctrl-C at "(.*)"', text), ""
    with subprocess.Popen(
        ["bash", "-ec", text],
        cwd=folder,
        env=env,
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as shell:
        (deadline := threading.Timer(600, os.killpg, (shell.pid, signal.SIGKILL))).start()
        for line in shell.stdout:
            if cue and cue[1] in line and cue[1] not in output:
                os.killpg(shell.pid, signal.SIGINT)
            output += line
    deadline.cancel()
    print(text, output)
    assert shell.returncode in ((130, -signal.SIGINT) if cue else (0,))
    return output


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_tutorial_goes_from_an_empty_folder_to_a_served_model(source, tmp_path):
    fresh_hosts(("head", "worker1"))
    (folder := tmp_path / "circle").mkdir()
    env = {name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE", "PYTHON", "VIRTUAL"))}
    env["PATH"] = f"{install(source, tmp_path)}:{sys.base_prefix}/bin:/usr/bin:/bin"
    # This stands for the reader's ~/.ssh/config.
    env["ANSIBLE_SSH_COMMON_ARGS"] = f"-F {os.environ['LAB_SSH_CONFIG']}"
    output = ""
    for block in pages.fences(ROOT / "docs/start/tutorial.md"):
        if block.language == "sh":
            output += type_in(block.text, folder, env)
        else:
            (folder / block.text.split()[1]).write_text(block.text)
    assert 2 <= int(re.search(r"resuming after epoch (\d+)", output)[1]) < 15
    resumed = output.partition("resuming after")[2]
    assert "epoch 1: loss" not in resumed and "epoch 15: loss" in resumed
    assert (folder / "model.pt").read_bytes().startswith(b"PK")
    assert '{"inside":true}{"inside":false}' in output
    assert "/srv/rayfleet/ray/shared" in output.partition("Removed the cluster")[2]
