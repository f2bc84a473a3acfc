"""/healthz, /readyz, /stagedz and /metrics."""

from __future__ import annotations

import collections
import contextlib
import io
import json
import socket
import socketserver
import threading
import time
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler
from typing import Any

from decaf_agent.core.reconciler import Reconciler
from decaf_agent.service import metrics
from decaf_model.base.errors import DecafError
from decaf_model.base.logs import log
from decaf_model.base.tree import Tree

REQUEST_SECONDS = 5.0
MAX_CLIENTS = 64
UNKNOWN_PATH = "ask for /healthz, /readyz, /stagedz or /metrics"


def _verdict(problems: Mapping[str, str | None], note: str = "") -> Tree:
    components = {
        name: {"ok": False, "reason": problem} if problem else {"ok": True}
        for name, problem in problems.items()
    }
    failing = [problem for problem in problems.values() if problem]
    reason = failing[0] if failing else note
    return {"ok": not failing, **({"reason": reason} if reason else {}), "components": components}


def answer(reconciler: Reconciler, path: str) -> Tree | None:
    pending = reconciler.pending
    errors = {**dict.fromkeys(pending), **reconciler.errors.current}
    unready = {name: error or pending.get(name) for name, error in errors.items()}
    if path == "/healthz":
        return _verdict(errors, str(reconciler.refused))
    if path == "/readyz":
        return _verdict(unready)
    if path == "/stagedz":
        return _verdict(dict.fromkeys(errors) if reconciler.staged else unready)
    return None


class _Hurried(io.RawIOBase):
    """One deadline for the whole request, which a client that trickles cannot move."""

    def __init__(self, client: socket.socket) -> None:
        self._client, self._deadline = client, time.monotonic() + REQUEST_SECONDS

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise socket.timeout
        self._client.settimeout(left)
        return self._client.recv_into(buffer)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    server_version, sys_version = "node-agent", ""

    def setup(self) -> None:
        super().setup()
        self.rfile.close()
        self.rfile = io.BufferedReader(_Hurried(self.request))

    def do_GET(self) -> None:
        reconciler, path = self.server.reconciler, self.path.partition("?")[0]
        if path == "/metrics":
            text = metrics.render(
                reconciler.supervisor.node, ready=reconciler.ready, passes=reconciler.passes
            )
            self._send(200, metrics.CONTENT_TYPE, text.encode())
            return
        found = answer(reconciler, path)
        verdict = found or {"ok": False, "reason": UNKNOWN_PATH}
        status = 200 if verdict["ok"] else 503 if found else 404
        self._send(status, "application/json", json.dumps(verdict).encode() + b"\n")

    def _send(self, status: int, content_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(f"probe: {format}", *args)


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, address: tuple[str, int], reconciler: Reconciler) -> None:
        host, port = address
        everywhere = not host and socket.has_dualstack_ipv6()
        self.address_family = socket.AF_INET6 if ":" in host or everywhere else socket.AF_INET
        self.reconciler, self._clients = reconciler, collections.deque[socket.socket]()
        try:
            super().__init__(address, _Handler)
        except (OSError, TypeError) as error:
            cause = getattr(error, "strerror", error)
            raise DecafError(
                f"cannot listen on {host}:{port}: {cause}; change --health-addr"
            ) from None

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, args=(None,), daemon=True).start()
        log.info("probes listen on port %d", self.server_address[1])

    def process_request(self, request: Any, client_address: Any) -> None:
        """A probe takes moments, so the oldest client makes room: idle ones cannot keep any out."""
        self._clients = collections.deque(x for x in self._clients if x.fileno() >= 0)
        if len(self._clients) >= MAX_CLIENTS:
            with contextlib.suppress(OSError):
                self._clients.popleft().shutdown(socket.SHUT_RDWR)
        self._clients.append(request)
        super().process_request(request, client_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("a probe's client went away", exc_info=True)
