"""Copy a few solved environments from conda-forge into a channel: `python -m lab.conda_channel FOLDER SCRATCH`.

It runs in a throwaway environment that has py-rattler.
"""

import asyncio
import json
import shutil
import sys
from pathlib import Path
from urllib.request import urlopen

import rattler

from .mirrors import CONDA_CHANNEL, CONDA_ENVIRONMENTS, CONDA_FILES


async def copy_channel(folder, scratch):
    gateway = rattler.Gateway(cache_dir=scratch / "repodata")
    debian11 = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in {"__unix": "0", "__linux": "5.10", "__glibc": "2.31"}.items()
    ]
    paths = set(CONDA_FILES)
    # The channel's records, not the packages' own: conda-forge corrects dependencies after it publishes a package.
    indexes = {
        name: {"info": {"subdir": name}, "packages": {}, "packages.conda": {}} for name in ("linux-64", "noarch")
    }
    for specs in CONDA_ENVIRONMENTS:
        records = await rattler.solve(
            [CONDA_CHANNEL], specs, gateway=gateway, platforms=list(indexes), virtual_packages=debian11
        )
        for record in records:
            paths.add(f"{record.subdir}/{record.file_name}")
            fields = json.loads(record.to_json())
            section = "packages.conda" if record.file_name.endswith(".conda") else "packages"
            indexes[record.subdir][section][record.file_name] = {
                name: value for name, value in fields.items() if name not in ("fn", "url", "channel")
            }
    for path in sorted(paths):
        (folder / path).parent.mkdir(exist_ok=True)
        with urlopen(f"{CONDA_CHANNEL}/{path}", timeout=180) as source, (folder / path).open("wb") as target:
            shutil.copyfileobj(source, target)
    for subdir, index in indexes.items():
        (folder / subdir / "repodata.json").write_text(json.dumps(index, indent=1))


if __name__ == "__main__":
    asyncio.run(copy_channel(Path(sys.argv[1]), Path(sys.argv[2])))
