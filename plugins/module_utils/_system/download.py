"""Downloads files such as uv and micromamba, with the standard library alone."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import os
import time
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from .system import HostError, without_credentials


def fetch(url: str, env: Mapping[str, str] | None = None, sha256: str = "") -> bytes:
    """Read a URL or a path. A login in the URL or in ~/.netrc is sent to that host alone."""
    # These imports would take a third of the time of a host's probe, which fetches nothing.
    import http.client
    import netrc
    import ssl
    import urllib.request

    env = env or {}
    parts = urlsplit(url if "://" in url else Path(url).absolute().as_uri())
    request = urllib.request.Request(parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl())
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}" if parts.username else ""
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        if not login and (entry := netrc.netrc().authenticators(parts.hostname or "")):
            login = f"{entry[0]}:{entry[2]}"
    if login:
        request.add_unredirected_header("Authorization", "Basic " + base64.b64encode(login.encode()).decode())
    handlers: list[urllib.request.BaseHandler] = []
    if "https_proxy" in env:
        handlers.append(urllib.request.ProxyHandler({"http": env["https_proxy"], "https": env["https_proxy"]}))
    if parts.scheme == "https":
        context = ssl.create_default_context(cafile=env.get("SSL_CERT_FILE"))
        if {parts.hostname, f"{parts.hostname}:{parts.port}"} & set(env.get("UV_INSECURE_HOST", "").split()):
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        handlers.append(urllib.request.HTTPSHandler(context=context))

    for attempt in range(3):
        try:
            with urllib.request.build_opener(*handlers).open(request, timeout=30) as answer:
                data: bytes = answer.read()
            break
        except (OSError, http.client.HTTPException) as error:
            final = parts.scheme == "file" or (isinstance(error, urllib.error.HTTPError) and error.code < 429)
            if final or attempt == 2:
                raise HostError(without_credentials(f"Cannot fetch {request.full_url}: {error}")) from None
            time.sleep(attempt + 0.5)
    if sha256 and hashlib.sha256(data).hexdigest() != sha256:
        raise HostError(without_credentials(f"{request.full_url} does not have the expected SHA-256 {sha256}"))
    return data


def save_program(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    with open(draft, "wb") as file:
        file.write(data)
        os.fsync(file.fileno())
    draft.chmod(0o755)
    draft.replace(path)
