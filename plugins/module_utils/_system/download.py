"""Downloads files such as uv and micromamba, with the standard library alone."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from .._core.requirements import plain_url
from .system import HostError, without_credentials


def blocks(url: str, env: Mapping[str, str]) -> Iterator[bytes]:
    """Read a URL or a path, in one attempt. A login in the URL or in ~/.netrc is sent to that host alone."""
    # These imports would take a third of the time of a host's probe, which fetches nothing.
    import netrc
    import ssl
    import urllib.request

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
    with urllib.request.build_opener(*handlers).open(request, timeout=30) as answer:
        while block := answer.read(2**20):
            yield block
        # Reading by the block does not notice a body that ends early.
        if getattr(answer, "length", 0):
            raise ConnectionResetError(f"the last {answer.length} bytes did not arrive")


def fetch(url: str, env: Mapping[str, str] | None = None, sha256: str = "") -> bytes:
    """All of `blocks`, with retries."""
    import http.client
    import urllib.error

    shown = plain_url(url.partition("#")[0])
    for attempt in range(3):
        try:
            data = b"".join(blocks(url, env or {}))
            break
        except (OSError, http.client.HTTPException) as error:
            final = not url.startswith("http") or (isinstance(error, urllib.error.HTTPError) and error.code < 429)
            if final or attempt == 2:
                raise HostError(without_credentials(f"Cannot fetch {shown}: {error}")) from None
            time.sleep(attempt + 0.5)
    if sha256 and hashlib.sha256(data).hexdigest() != sha256:
        raise HostError(without_credentials(f"{shown} does not have the expected SHA-256 {sha256}"))
    return data


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def save_program(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    with open(draft, "wb") as file:
        file.write(data)
        os.fsync(file.fileno())
    draft.chmod(0o755)
    draft.replace(path)
