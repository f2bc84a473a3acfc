"""IMEX archives of the tests' own, and a loopback server for them."""

import contextlib
import hashlib
import io
import os
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from decaf_model.spec.imex import archive, pins

NAME = pins.pin_for(os.uname().machine).name


def pack(**changes):
    """Return an archive with these members changed: bytes make a file, text a link, None nothing."""
    members = {f"top/{name}": b'#!/bin/sh\necho "$@"\n' for name in archive.MEMBERS}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:xz", preset=0) as tar:
        for name, content in {**members, **changes}.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type = tarfile.SYMTYPE
                member.linkname = content
                tar.addfile(member)
            elif content is not None:
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


@contextlib.contextmanager
def serving(*answers):
    """Yield a URL and the requests so far. Each answer is bytes, a status, or "trickle"."""
    requests = []
    over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = answers[min(len(requests), len(answers) - 1)]
            requests.append(self.path)
            self.send_response(answer if isinstance(answer, int) else 200)
            self.end_headers()
            with contextlib.suppress(OSError):
                while answer == "trickle" and not over.wait(0.05):
                    self.wfile.write(b"x")
                if isinstance(answer, bytes):
                    self.wfile.write(answer)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/imex.tar.xz", requests
        finally:
            over.set()
            server.shutdown()
