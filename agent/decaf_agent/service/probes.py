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
from typing import Any, NamedTuple

from decaf_agent.core.reconciler import Reconciler
from decaf_agent.service import metrics
from decaf_model.base.errors import DecafError
from decaf_model.base.logs import log

REQUEST_SECONDS = 5.0
MAX_CLIENTS = 64
UNKNOWN_PATH = "ask for /healthz, /readyz, /stagedz or /metrics"


class ProbeResult(NamedTuple):
    """`problems` has each component, with why it fails. `note` is the reason if none does."""

    problems: Mapping[str, str | None]
    note: str = ""

    @property
    def is_ok(self) -> bool:
        return not any(self.problems.values())

    def to_json(self) -> dict[str, object]:
        first_problem = next(filter(None, self.problems.values()), None)
        body = _verdict(first_problem)
        if self.is_ok and self.note:
            body["reason"] = self.note
        body["components"] = {name: _verdict(problem) for name, problem in self.problems.items()}
        return body


def _verdict(problem: str | None) -> dict[str, object]:
    return {"ok": False, "reason": problem} if problem else {"ok": True}


def probe(reconciler: Reconciler, path: str) -> ProbeResult | None:
    """Return the result of the probe at this path, if there is one."""
    pending = reconciler.pending
    errors = {**dict.fromkeys(pending), **reconciler.errors.current}
    unready = {name: error or pending.get(name) for name, error in errors.items()}
    if path == "/healthz":
        return ProbeResult(errors, str(reconciler.refused))
    if path == "/readyz":
        return ProbeResult(unready)
    if path == "/stagedz":
        return ProbeResult(dict.fromkeys(errors) if reconciler.staged else unready)
    return None


class _DeadlineReader(io.RawIOBase):
    """One deadline for the whole request, which a client that trickles cannot move."""

    def __init__(self, client: socket.socket) -> None:
        self._client = client
        self._deadline = time.monotonic() + REQUEST_SECONDS

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        seconds_left = self._deadline - time.monotonic()
        if seconds_left <= 0:
            raise socket.timeout
        self._client.settimeout(seconds_left)
        return self._client.recv_into(buffer)


class _ProbeHandler(BaseHTTPRequestHandler):
    server: Server
    server_version, sys_version = "node-agent", ""

    def setup(self) -> None:
        super().setup()
        self.rfile.close()
        self.rfile = io.BufferedReader(_DeadlineReader(self.request))

    def do_GET(self) -> None:
        reconciler = self.server.reconciler
        path, _, _ = self.path.partition("?")
        if path == "/metrics":
            text = metrics.render(
                reconciler.supervisor.node, ready=reconciler.ready, passes=reconciler.passes
            )
            self._send(200, metrics.CONTENT_TYPE, text.encode())
            return
        result = probe(reconciler, path)
        if result is None:
            self._send_json(404, _verdict(UNKNOWN_PATH))
        else:
            self._send_json(200 if result.is_ok else 503, result.to_json())

    def _send_json(self, status: int, body: object) -> None:
        self._send(status, "application/json", json.dumps(body).encode() + b"\n")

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
        self.reconciler = reconciler
        self._clients: collections.deque[socket.socket] = collections.deque()
        try:
            super().__init__(address, _ProbeHandler)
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
        """Serve a client. The oldest makes room, so that idle ones cannot keep any out."""
        self._clients = collections.deque(
            client for client in self._clients if client.fileno() >= 0
        )
        if len(self._clients) >= MAX_CLIENTS:
            with contextlib.suppress(OSError):
                self._clients.popleft().shutdown(socket.SHUT_RDWR)
        self._clients.append(request)
        super().process_request(request, client_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("a probe's client went away", exc_info=True)
