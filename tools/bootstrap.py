"""Builds .venv from a requirements file, with uv. It needs no pip, which Debian's plain Python lacks."""

from __future__ import annotations

import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "collections"))


def main(requirements: str) -> None:
    if sys.version_info < (3, 11):
        sys.exit(f"ansible-core needs Python 3.11 or newer, not {sys.version.split()[0]}. Run: make PYTHON=python3.12")
    if not (ROOT / "collections/ansible_collections/rayfleet/cluster").is_dir():
        sys.exit("This clone has no symbolic links. Clone again with: git clone -c core.symlinks=true")
    from ansible_collections.rayfleet.cluster.plugins.module_utils._env import index, uv
    from ansible_collections.rayfleet.cluster.plugins.module_utils._system import system

    folder = ROOT / ".venv"
    if not (folder / "bin/python").exists():
        venv.create(folder, symlinks=True)
    print(f"Installing {requirements} into .venv", flush=True)
    with tempfile.TemporaryDirectory() as cache:
        install = ["pip", "install", "--python", folder / "bin/python", "--compile-bytecode", "-r", ROOT / requirements]
        try:
            uv.Uv(Path(cache), index.host_sources()).run(install, f"Cannot install {requirements}")
        except system.HostError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main(sys.argv[1])
