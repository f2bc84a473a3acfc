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
from typing import Any
from urllib.parse import urlsplit

from decaf_model.base import document, files
from decaf_model.base.errors import DecafError, explain
from decaf_model.base.kinds import Reader
from decaf_model.base.schema import Anything
from decaf_model.base.tree import Tree, get

TIMEOUT, MAX_REPLY_BYTES = 5, 8 << 20


class Api:
    """The kubeconfig is read for each call, so that rotated credentials are followed."""

    def __init__(self, kubeconfig: str) -> None:
        self._path = kubeconfig

    def check(self) -> None:
        self._prepare()

    async def call(self, method: str, path: str, body: Tree | None = None) -> Tree | None:
        """None if there is no such object."""
        return await asyncio.to_thread(self._call, method, f"/api/v1/{path}", body)

    def _call(self, method: str, path: str, body: Tree | None) -> Tree | None:
        connection, prefix, headers = self._prepare()
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            with contextlib.closing(connection):
                data = None if body is None else json.dumps(body).encode()
                connection.request(method, prefix + path, data, {**headers, "Content-Type": kind})
                response = connection.getresponse()
                answer = json.loads(response.read(MAX_REPLY_BYTES))
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise DecafError(f"the API server does not answer: {explain(error)}") from None
        if response.status == 404:
            return None
        if response.status >= 300 or not isinstance(answer, dict):
            raise DecafError(f"the API server refused: {get(answer, 'message', response.reason)}")
        return answer

    def _prepare(self) -> tuple[http.client.HTTPConnection, str, dict[str, str]]:
        config = Anything().read(
            document.parse(files.read_bytes(self._path), self._path), "", Reader()
        )
        try:
            context = _named(config, "context", get(config, "current-context"))
            cluster = _named(config, "cluster", context["cluster"])
            user = _named(config, "user", context["user"])
            if user.keys() & {"exec", "auth-provider"}:
                raise DecafError("its user logs in by a plugin; give a token or a certificate")
            token = user.get("token") or self._content(user, "tokenFile").decode().strip()
            url, headers = urlsplit(cluster["server"]), {"Authorization": f"Bearer {token}"}
            if url.scheme != "https" or not url.hostname:
                raise DecafError("its server is no https URL")
            tls = self._tls(cluster, user)
            connection = http.client.HTTPSConnection(
                url.hostname, url.port, timeout=TIMEOUT, context=tls
            )
        except DecafError as error:
            raise DecafError(error.cause, self._path) from None
        except (LookupError, TypeError, AttributeError, ValueError, ssl.SSLError) as error:
            raise DecafError(f"no usable kubeconfig: {error!r}", self._path) from None
        return connection, url.path.rstrip("/"), headers if token else {}

    def _content(self, block: Tree, key: str) -> bytes:
        if block.get(f"{key}-data"):
            return base64.b64decode(block[f"{key}-data"])
        path = block.get(key)
        return files.read_bytes(os.path.join(os.path.dirname(self._path), path)) if path else b""

    def _tls(self, cluster: Tree, user: Tree) -> ssl.SSLContext:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if str(cluster.get("insecure-skip-tls-verify")).lower() == "true":
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        elif authority := self._content(cluster, "certificate-authority"):
            tls.load_verify_locations(cadata=authority.decode())
        else:
            tls.load_default_certs()
        if certificate := self._content(user, "client-certificate"):
            with _in_memory(certificate + b"\n" + self._content(user, "client-key")) as path:
                tls.load_cert_chain(path)
        return tls


def _named(config: Any, kind: str, name: str | None) -> Tree:
    for entry in get(config, f"{kind}s") or ():
        if entry["name"] == name:
            return dict(entry[kind] or {})
    raise DecafError(f"it has no {kind} {name!r}" if name else "it has no current-context")


@contextlib.contextmanager
def _in_memory(data: bytes) -> Iterator[str]:
    """ssl reads a key only from a path, and this one must not touch the disk."""
    descriptor = os.memfd_create("key")
    try:
        files.write_at(descriptor, data, 0)
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)
