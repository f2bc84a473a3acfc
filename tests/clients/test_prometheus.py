"""Debian's Prometheus and Alertmanager as sources of alerts."""

import contextlib
import http.server
import json
import threading
import time

import pytest

from decaf_model.base.durations import format_instant
from decaf_model.base.errors import DecafError
from decaf_model.score import alert_file
from decaf_model.score.prometheus import Login, Prometheus
from support import clients
from support.drills import START
from support.servers import free_port, get, running
from support.tools import eventually, need, run

pytestmark = pytest.mark.xdist_group("prometheus")
LOGIN = Login(username="me", password="hush-hush")
BCRYPT = "$2b$04$tSu9.N.gDYmX3HUM0qQLHeHU1wRoYDgPngSQsDlwcRUuWYILbgCR2"  # Of that password.


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Behind TLS and a login, with 3,000 s of history. Gives its address and its CA file."""
    programs, folder = clients.prometheus(), tmp_path_factory.mktemp("prometheus")
    firing = 'ALERTS{alertname="A",alertstate="firing",node="gpu-1"}'
    lines = [f"up 1 {START + n}" for n in range(0, 3001, 10)]
    lines += [f"{firing} 1 {START + n}" for n in (*range(1900, 2100), *range(2500, 2600))]
    lines += [f"{firing.replace('firing', 'pending')} 1 {START + 500}"]
    (folder / "past").write_text("\n".join([*lines, "# EOF\n"]))
    run(programs / "promtool", "tsdb", "create-blocks-from", "openmetrics", "past", cwd=folder)
    request = "req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=prometheus"
    run(need("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1", cwd=folder)
    web = {"tls_server_config": {"cert_file": "cert", "key_file": "key"}}
    (folder / "web.yml").write_text(json.dumps({**web, "basic_auth_users": {"me": BCRYPT}}))
    (folder / "prometheus.yml").write_text("{}")
    address = f"127.0.0.1:{free_port()}"
    flags = "--config.file=prometheus.yml --web.config.file=web.yml --storage.tsdb.path=data"
    flags += f" --web.listen-address={address} --query.lookback-delta=10s"
    with (
        (log := folder / "log").open("w") as file,
        running(programs / "prometheus", *flags.split(), cwd=folder, stderr=file),
    ):
        eventually(lambda: "Server is ready" in log.read_text(), 120)
        yield f"https://{address}", str(folder / "cert")


def test_alerts_across_pages(server):
    """15,000 points, and the first alert lies across the end of the first page.

    With no staleness markers in this history, a series lasts for the 10 s of the lookback.
    """
    found = Prometheus(server[0], LOGIN, server[1]).alerts(START, START + 3000, 0.2, 120)
    assert [x[:2] for x in found] == [("A", {"node": "gpu-1"})] * 2
    times = [when - START for x in found for when in (x.start, x.end)]
    assert times == pytest.approx([1900, 2109.2, 2500, 2609.2], abs=0.01)


@pytest.mark.parametrize(
    ("login", "span", "cause"),
    [
        (Login(), (0, 3000), "it needs a login"),
        (LOGIN._replace(password="hush-wrong"), (0, 3000), "it refused the login"),
        (LOGIN, (0, 1000), "no alert fired"),
        (LOGIN, (0, 4000), "its data is partial"),
        (LOGIN, (5000, 6000), "its data is empty"),
    ],
)
def test_refusals(server, login, span, cause):
    with pytest.raises(DecafError, match=cause) as raised:
        Prometheus(server[0], login, server[1]).alerts(START + span[0], START + span[1], 1, 120)
    assert "hush" not in str(raised.value)


def test_a_wrong_address(server):
    for source, cause in (
        (Prometheus(server[0], LOGIN), "certificate is not trusted"),
        (Prometheus(f"{server[0]}/elsewhere", LOGIN, server[1]), "HTTP 404: check the address"),
        (Prometheus(f"http://127.0.0.1:{free_port()}", LOGIN), "cannot reach it"),
    ):
        with pytest.raises(DecafError, match=cause):
            source.alerts(START, START + 3000, 1, 120)


@contextlib.contextmanager
def answering(code, body=""):
    """Gives its address, and the headers and body of each request."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0))))
            self.send_response(code)
            self.send_header("Location", "/login")
            self.end_headers()
            self.wfile.write(body.encode())

        do_POST = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}", asked
        finally:
            listener.shutdown()


@pytest.mark.parametrize(
    ("code", "body", "cause"),
    [
        (200, '{"status": "success", "warnings": ["store 2 is down"]}', "partial.*store 2 is down"),
        (200, "<html>Sign in</html>", "not that of Prometheus's API"),
        (200, '{"status": "success", "data": {"resu', "not that of Prometheus's API"),
        (302, "", "redirects to '/login'"),
        (500, '{"error": "the token hush has expired"}', r"the token \*+ has expired"),
    ],
)
def test_a_gateway_that_takes_a_token(code, body, cause):
    with answering(code, body) as (url, asked), pytest.raises(DecafError, match=cause):
        Prometheus(url, Login(token="hush\n", tenant="a")).alerts(START, START + 9, 1, 120)
    assert [(x["Authorization"], x["X-Scope-OrgID"]) for x, _ in asked] == [("Bearer hush", "a")]


def test_the_bodies_of_alertmanager_s_webhook(tmp_path):
    programs, port, start = clients.prometheus(), free_port(), int(time.time()) - 60
    add = [programs / "amtool", f"--alertmanager.url=http://127.0.0.1:{port}", "alert", "add"]
    add += ["GpuHot", "node=gpu-1", f"--start={format_instant(start)}"]
    with answering(200) as (url, asked):
        route = {"receiver": "log", "group_wait": "0s", "group_interval": "200ms"}
        receivers = [{"name": "log", "webhook_configs": [{"url": url}]}]
        (tmp_path / "config").write_text(json.dumps({"route": route, "receivers": receivers}))
        flags = "--config.file=config --storage.path=. --cluster.listen-address="
        flags += f" --web.listen-address=127.0.0.1:{port}"
        # Debian's build wants its templates in /usr/share.
        script = (
            f'mount --bind "$0/../share" /usr/share && exec "$0/prometheus-alertmanager" {flags}'
        )
        with running("unshare", "-rm", "sh", "-c", script, programs, cwd=tmp_path):
            eventually(lambda: get(port, "/-/ready") == "OK", 120)
            run(*add, "gpu=1"), run(*add, "gpu=2")
            eventually(lambda: any(b'"gpu":"2"' in body for _, body in asked), 120)
            run(*add, "gpu=1", f"--end={format_instant(start + 30)}")
            eventually(lambda: any(b'"resolved"' in body for _, body in asked), 120)
    (log := tmp_path / "bodies").write_bytes(b"".join(body for _, body in asked))
    found = [(x.name, x.labels, x.start, x.end) for x in alert_file.load(str(log))]
    assert found == [
        ("GpuHot", {"gpu": "1", "node": "gpu-1"}, start, start + 30),
        ("GpuHot", {"gpu": "2", "node": "gpu-1"}, start, float("inf")),
    ]
