"""Sees that the head refuses calls without the token, through port-forwards."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from ....module_utils._core.values import InputError
from ....module_utils._kubernetes.api import Object
from ....module_utils._launcher import config
from ....module_utils._ray import auth_check
from ....module_utils._ray.auth_check import Answer
from .relay import LOOPBACK, Relay
from .session import Session, client_port, dashboard_port, head_port


def _uses_tls(session: Session, head: Object) -> bool:
    given = {each["name"]: each.get("value", "") for each in head["spec"]["containers"][0].get("env", ())}
    return config.uses_tls({**session.groups["head"]["env_vars"], **given})


class TokenCheck:
    def __init__(self, session: Session, cluster: Object, head: Object) -> None:
        self._relay, self._tls = Relay(session.api, lambda: head), _uses_tls(session, head)
        ports = {
            auth_check.dashboard: dashboard_port(cluster),
            auth_check.gcs: head_port(cluster, "port", 6379),
            auth_check.client: client_port(cluster),
        }
        if cluster["spec"]["headGroupSpec"].get("rayStartParams", {}).get("include-dashboard") == "false":
            del ports[auth_check.dashboard]
        self._probes = [(probe, port, self._relay.listen(port)) for probe, port in ports.items()]

    def failures(self) -> list[Answer]:
        """The answers that were not refusals."""
        with ThreadPoolExecutor() as pool:
            calls = [(probe, port, pool.submit(probe, LOOPBACK, local)) for probe, port, local in self._probes]
        found = []
        for probe, port, call in calls:
            answer = call.result()._replace(port=port)
            if answer.verdict == auth_check.UNKNOWN:
                # With TLS, Ray's gRPC ports hang up on a caller that lacks the certificate, which stays in the pod.
                if self._tls and probe is not auth_check.dashboard and not self._relay.error:
                    continue
                answer = answer._replace(detail=(self._relay.error or answer.detail).rstrip("."))
            found += [answer] * (answer.verdict != auth_check.REFUSED)
        self._relay.error = ""
        return found


def refusal(failures: list[Answer]) -> InputError:
    fix = "Run `logs` to see why, and then `up` again."
    if auth_check.is_open(failures):
        fix = (
            "Any pod that reaches this cluster can run code on it. Its image, packages or commands have a Ray older"
            " than 2.52, or change RAY_AUTH_MODE. Fix that and run `up` again, or run `down`."
        )
    return InputError("\n".join([*map(str, failures), fix]))
