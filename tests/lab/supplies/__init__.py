"""What the tests need beyond the images, in one file for each subject.

`wheels` and `requirements` (files of the checkout) go to the index for Python 3.11 and 3.12, `conda` (environments to
solve) to the channel, and `debian` to the apt mirror. `machine` lists Debian packages for the lab's own machine.
`torch` (wheels) and `debian13` (Debian packages) are fetched only for `--with` of that name.
"""

from pathlib import Path

import tomllib


def listed(kind):
    files = sorted(Path(__file__).parent.glob("*.toml"))
    return [item for path in files for item in tomllib.loads(path.read_text()).get(kind, [])]
