"""Installs some of our modules on a host as a program: a folder or a zip file that the host's Python runs."""

from __future__ import annotations

import contextlib
import io
import marshal
from collections.abc import Mapping, Sequence
from importlib.util import MAGIC_NUMBER, source_hash
from pathlib import Path
from types import ModuleType

from .changes import Changes

# In the header of a .pyc file, this says to use it without a look at its source (PEP 552).
_UNCHECKED = (1).to_bytes(4, "little")


def source(module: ModuleType) -> str:
    """A module's text, also when it did not come from a file."""
    text: str | bytes = module.__loader__.get_source(module.__name__)  # type: ignore[union-attr]
    # On the controller, Ansible's loader of collections gives bytes.
    return text.decode() if isinstance(text, bytes) else text


def install(folder: Path, modules: Sequence[ModuleType], changes: Changes, package: str = "") -> bool:
    """Write the modules, flat into one `package` if that is given, and return whether any file changed.

    The program runs `main` of the first module.
    """
    parts = [module.__name__.split(".") for module in modules]
    names = [[package, part[-1]] if package else ["rayfleet", *part[-2:]] for part in parts]
    files = {"/".join(name) + ".py": source(module) for name, module in zip(names, modules)}
    files["__main__.py"] = f"from {'.'.join(names[0])} import main\n\nmain()\n"
    written = [changes.write(folder / path, text, show=False) for path, text in files.items()]
    return any(written)


def files_of(sources: Mapping[str, str], entry: str) -> dict[str, str]:
    """Modules' texts by name, as the files of a program that runs `main` of `entry`."""
    files = {"__main__.py": f"from {entry} import main\n\nmain()\n"}
    for name, text in sources.items():
        files[name.replace(".", "/") + (".py" if name.count(".") == 2 else "/__init__.py")] = text
    return files


def _zipped(files: Mapping[str, str | bytes]) -> bytes:
    # This import is slow, and most calls make no archive.
    import zipfile

    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as packed:
        for path, content in sorted(files.items()):
            packed.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def archive(sources: Mapping[str, str], entry: str) -> bytes:
    """Those files as a zip file. The same code gives the same bytes."""
    return _zipped(files_of(sources, entry))


def _bytecode(path: str, text: str) -> bytes:
    code = compile(text, path, "exec", dont_inherit=True)
    return MAGIC_NUMBER + _UNCHECKED + source_hash(text.encode()) + marshal.dumps(code)


def _sources_in(path: Path) -> dict[str, str]:
    """A file that is missing or damaged has none."""
    import zipfile
    import zlib

    with contextlib.suppress(OSError, ValueError, zipfile.BadZipFile, zlib.error), zipfile.ZipFile(path) as packed:
        if not packed.testzip():
            return {name: packed.read(name).decode() for name in packed.namelist() if name.endswith(".py")}
    return {}


def install_compiled(path: Path, sources: Mapping[str, str], entry: str, changes: Changes) -> bool:
    """Write an archive that also holds bytecode, and return whether it changed. Another Python release uses the text.

    Python keeps no bytecode for a zip file, and so would compile every module at each start.
    """
    files = files_of(sources, entry)
    # The same text does not always compile to the same bytes.
    if _sources_in(path) == files:
        return changes.write(path, path.read_bytes(), show=False)
    compiled = {f"{name}c": _bytecode(name, text) for name, text in files.items()}
    return changes.write(path, _zipped({**files, **compiled}), show=False)
