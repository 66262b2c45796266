"""Has the `kubernetes` library use an HTTP proxy as kubectl does."""

from __future__ import annotations

import ipaddress
from typing import Any
from urllib.parse import unquote, urlsplit


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def follow_kubectl(configuration: Any, is_from_kubeconfig: bool) -> None:
    """The library would call a local server, such as kind's, through the proxy, and would not log in to the proxy."""
    from kubernetes.client.rest import should_bypass_proxies
    from urllib3 import make_headers

    host = urlsplit(configuration.host).hostname or ""
    is_excepted = _is_loopback(host) or should_bypass_proxies(configuration.host, configuration.no_proxy or "")
    # It is decided here, since the library's streams read no_proxy by other rules than its calls do.
    configuration.no_proxy = "*" if is_excepted and not is_from_kubeconfig else ""
    proxy = urlsplit(configuration.proxy or "")
    if proxy.username:
        login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
        configuration.proxy_headers = make_headers(proxy_basic_auth=login)
