"""Other people's programs that serve on this machine's loopback."""

import contextlib
import http.client
import socket
import subprocess


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def get(port, path):
    """Return the body of a GET, or "" while nothing listens."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    with contextlib.suppress(ConnectionError), contextlib.closing(connection):
        connection.request("GET", path)
        return connection.getresponse().read().decode()
    return ""


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()
