"""Asks the running kubelet for its settings and its version, over its HTTPS port.

The token needs `get` on `nodes/configz` (KEP-2862, on by default from 1.33) and on `nodes/metrics`.
"""

from __future__ import annotations

import re
import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path

from numaward.kubernetes.kubelet.config import MAX_FILE_BYTES, configuration_in, merged_settings
from numaward.model.errors import InputError
from numaward.model.settings import KubeletSettings

TIMEOUT_SECONDS = 10.0

_DEFAULT_PORT = "10250"
_BUILD_INFO = re.compile(rb'kubernetes_build_info\{.*\bgit_version="(v1\.[0-9]{1,3}\.[-+.0-9A-Za-z]{1,64})"')
_MOST_METRICS_LINES = 500_000  # under K3s the page also has the API server's
_REFUSALS = {
    HTTPStatus.UNAUTHORIZED: "it does not accept the token, so it needs authentication.webhook.enabled",
    HTTPStatus.FORBIDDEN: "the token may not get nodes{path}; for /configz that takes a kubelet from 1.33",
}


class KubeletApiError(Exception):
    """The kubelet gave no usable answer. The message names the path and the cause."""


@dataclass(frozen=True)
class KubeletApi:
    host: str
    port: int
    token_file: Path
    ca_file: Path | None  # None: any certificate is accepted, since most kubelets sign their own

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> KubeletApi | None:
        """The kubelet that the NUMAWARD_KUBELET_* variables name, if they name one. Raises InputError."""
        host, port, token, ca = (
            environment.get(f"NUMAWARD_KUBELET_{name}") for name in ("HOST", "PORT", "TOKEN_FILE", "CA_FILE")
        )
        if not host:
            return None
        if not token:
            raise InputError("NUMAWARD_KUBELET_HOST: it needs a token; set NUMAWARD_KUBELET_TOKEN_FILE too")
        if not re.fullmatch(r"[0-9]{1,5}", port := port or _DEFAULT_PORT) or int(port) > 65535:
            raise InputError(f"NUMAWARD_KUBELET_PORT: {port[:20]!r} is not a port; write it like {_DEFAULT_PORT}")
        return cls(host, int(port), Path(token), Path(ca) if ca else None)

    def settings(self) -> KubeletSettings:
        """The settings in force, with flags and drop-ins applied. Raises `KubeletApiError`."""
        with self._get("/configz") as response:
            answer = configuration_in(response.read(MAX_FILE_BYTES), "its answer")
            answer.get("kubeletconfig").required("it is not a kubelet's")
            return merged_settings(answer, [], [])

    def version(self) -> str:
        """The version in the kubelet's metrics, such as v1.34.3. Raises `KubeletApiError`."""
        with self._get("/metrics") as response:
            for _ in range(_MOST_METRICS_LINES):
                if not (line := response.readline(MAX_FILE_BYTES)):
                    break
                if found := _BUILD_INFO.match(line):
                    return found[1].decode()
        raise KubeletApiError("/metrics: it has no kubernetes_build_info")

    @contextmanager
    def _get(self, path: str) -> Iterator[HTTPResponse]:
        """The answer. No proxy is used and no redirect is followed, so the token goes only to this address."""
        try:
            headers = {"Authorization": f"Bearer {self._token()}"}
            with closing(HTTPSConnection(self.host, self.port, timeout=TIMEOUT_SECONDS, context=self._tls())) as link:
                link.request("GET", path, headers=headers)
                response = link.getresponse()
                if response.status != HTTPStatus.OK:
                    cause = next((text for status, text in _REFUSALS.items() if status == response.status), "")
                    raise KubeletApiError(f"{path}: {cause.format(path=path) or f'status {response.status}'}")
                yield response
        except (OSError, HTTPException, UnicodeError, InputError) as error:
            raise KubeletApiError(f"{path}: {error}") from None

    def _token(self) -> str:
        """The token, read each time, since the kubelet rotates it."""
        token = self.token_file.read_text(errors="replace").strip()
        if not re.fullmatch(r"[!-~]+", token):  # http.client would quote a bad one in its error
            raise InputError(f"{self.token_file} holds no token")
        return token

    def _tls(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if self.ca_file:
            context.load_verify_locations(self.ca_file)
        else:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
