"""The few calls to the API server that are needed, with a kubeconfig's certificates or token."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import http.client
import json
import os
import ssl
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from decaf_model.base import document, files
from decaf_model.base.errors import DecafError, explain
from decaf_model.base.kinds import Reader
from decaf_model.base.schema import Anything
from decaf_model.base.tree import Tree, get

TIMEOUT_SECONDS = 5
MAX_REPLY_BYTES = 8 << 20


class _ApiEndpoint(NamedTuple):
    connection: http.client.HTTPSConnection  # It connects at its first request.
    base_path: str
    token: str


class KubernetesApi:
    """The kubeconfig is read for each call, so that rotated credentials are followed."""

    def __init__(self, kubeconfig: str) -> None:
        self._kubeconfig = kubeconfig

    def check(self) -> None:
        """Raise if the kubeconfig cannot be used. The server is not contacted."""
        self._read_kubeconfig()

    async def call(self, method: str, path: str, body: Tree | None = None) -> Tree | None:
        """Send a request to the core API. Return the reply, or None if there is no such object."""
        return await asyncio.to_thread(self._call, method, f"/api/v1/{path}", body)

    def _call(self, method: str, path: str, body: Tree | None) -> Tree | None:
        endpoint = self._read_kubeconfig()
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Content-Type": content_type}
        if endpoint.token:
            headers["Authorization"] = f"Bearer {endpoint.token}"
        data = None if body is None else json.dumps(body).encode()
        try:
            with contextlib.closing(endpoint.connection) as connection:
                connection.request(method, endpoint.base_path + path, data, headers)
                response = connection.getresponse()
                reply = json.loads(response.read(MAX_REPLY_BYTES))
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise DecafError(f"the API server does not answer: {explain(error)}") from None
        if response.status == 404:
            return None
        if response.status >= 300 or not isinstance(reply, dict):
            raise DecafError(f"the API server refused: {get(reply, 'message', response.reason)}")
        return reply

    def _read_kubeconfig(self) -> _ApiEndpoint:
        """Return the endpoint of the current context. An error names the file."""
        path = self._kubeconfig
        parsed = document.parse(files.read_bytes(path), path)
        config = Anything().read(parsed, "", Reader())
        try:
            context = _find_named(config, "context", get(config, "current-context"))
            cluster = _find_named(config, "cluster", context["cluster"])
            user = _find_named(config, "user", context["user"])
            return self._endpoint(cluster, user)
        except DecafError as error:
            raise DecafError(error.cause, path) from None
        except (LookupError, TypeError, AttributeError, ValueError, ssl.SSLError) as error:
            raise DecafError(f"no usable kubeconfig: {error!r}", path) from None

    def _endpoint(self, cluster: Tree, user: Tree) -> _ApiEndpoint:
        if "exec" in user or "auth-provider" in user:
            raise DecafError("its user logs in by a plugin; give a token or a certificate")
        token = user.get("token") or self._credential(user, "tokenFile").decode().strip()
        url = urlsplit(cluster["server"])
        if url.scheme != "https" or not url.hostname:
            raise DecafError("its server is no https URL")
        tls = self._tls_context(cluster, user)
        connection = http.client.HTTPSConnection(
            url.hostname, url.port, timeout=TIMEOUT_SECONDS, context=tls
        )
        return _ApiEndpoint(connection, url.path.rstrip("/"), token)

    def _credential(self, block: Tree, key: str) -> bytes:
        """Return the content of KEY-data, or else of the file that KEY names, or else nothing."""
        encoded = block.get(f"{key}-data")
        if encoded:
            return base64.b64decode(encoded)
        path = block.get(key)
        if not path:
            return b""
        return files.read_bytes(os.path.join(os.path.dirname(self._kubeconfig), path))

    def _tls_context(self, cluster: Tree, user: Tree) -> ssl.SSLContext:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if str(cluster.get("insecure-skip-tls-verify")).lower() == "true":
            tls.check_hostname = False
            tls.verify_mode = ssl.CERT_NONE
        else:
            authority = self._credential(cluster, "certificate-authority")
            if authority:
                tls.load_verify_locations(cadata=authority.decode())
            else:
                tls.load_default_certs()
        certificate = self._credential(user, "client-certificate")
        if certificate:
            key = self._credential(user, "client-key")
            with _in_memory(certificate + b"\n" + key) as path:
                tls.load_cert_chain(path)
        return tls


def _find_named(config: Any, kind: str, name: str | None) -> Tree:
    """Return the kubeconfig's context, cluster or user of that name."""
    for named in get(config, f"{kind}s") or []:
        if named["name"] == name:
            return dict(named[kind] or {})
    raise DecafError(f"it has no {kind} {name!r}" if name else "it has no current-context")


@contextlib.contextmanager
def _in_memory(data: bytes) -> Iterator[str]:
    """Yield the path of a file in memory: ssl wants a path, and a key must not touch the disk."""
    descriptor = os.memfd_create("key")
    try:
        files.write_at(descriptor, data, 0)
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)
