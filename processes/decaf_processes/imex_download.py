"""One attempt to download the archive, bounded in time and size."""

from __future__ import annotations

import http.client
import os
import threading
import urllib.parse
import urllib.request

from decaf_model.base import files
from decaf_model.base.errors import DecafError
from decaf_model.spec.imex import archive
from decaf_model.spec.imex.pins import Pin


def download(pin: Pin, path: str, seconds: float) -> None:
    """The file appears at `path` only once it is verified."""
    # A mirror's URL may have a token in its query or before its host.
    parts = urllib.parse.urlsplit(pin.url)
    shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    received, given_up = bytearray(), threading.Event()
    failures: list[object] = []

    def receive() -> None:
        try:
            with urllib.request.urlopen(pin.url, timeout=seconds) as response:
                while len(received) <= archive.MAX_PACKED and not given_up.is_set():
                    if not (piece := response.read1(1 << 16)):
                        break
                    received.extend(piece)
        except (OSError, ValueError, http.client.HTTPException) as error:
            failures.append(error)

    # A socket's timeout alone would let a server that trickles go on for ever.
    worker = threading.Thread(target=receive, daemon=True)
    worker.start()
    worker.join(seconds)
    if worker.is_alive():
        given_up.set()
        raise DecafError(f"the download timed out after {seconds:g} s", shown)
    if failures:
        raise DecafError(f"the download failed: {failures[0]}", shown)
    archive.read(bytes(received), pin.sha256, shown)
    files.make_folder(os.path.dirname(path))
    files.write(path, bytes(received))
