"""The certificate and key that the user gives JupyterLab, read and checked on the controller."""

from __future__ import annotations

import ssl
from pathlib import Path

from ...module_utils._core.settings import JupyterSettings, by_name
from ...module_utils._core.values import InputError, refuse


def for_jupyter(settings: JupyterSettings) -> dict[str, str]:
    """The text of the `cert` and the `key`; nothing without TLS."""
    if not (settings["jupyter"] and settings["jupyter_tls_cert"]):
        return {}
    paths = {part: Path(by_name(settings)[f"jupyter_tls_{part}"]).expanduser() for part in ("cert", "key")}
    found = {}
    for part, path in paths.items():
        try:
            found[part] = path.read_text(errors="replace")
        except OSError as error:
            fix = f"Name a PEM file on the controller ({error.strerror})"
            raise refuse(f"ray_jupyter_tls_{part}", by_name(settings)[f"jupyter_tls_{part}"], fix) from None
    try:
        # With a password of its own, OpenSSL does not ask the terminal for one.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(paths["cert"], paths["key"], password="none")
    except ssl.SSLError as error:
        raise InputError(
            f"ray_jupyter_tls_cert is '{paths['cert']}' and ray_jupyter_tls_key is '{paths['key']}', which OpenSSL "
            f"refuses ({error.reason or 'not PEM'}). Give a PEM certificate and its own key, without a passphrase."
        ) from None
    return found
