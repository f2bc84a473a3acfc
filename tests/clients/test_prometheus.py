"""Debian's Prometheus and Alertmanager as sources of alerts."""

import contextlib
import http.server
import json
import random
import threading
import time

import pytest

from decaf_controller.score.prometheus_api import Api, Login
from decaf_controller.score.sources import file as alert_file
from decaf_controller.score.sources.prometheus import AlertSeries
from decaf_model.base.durations import parse_instant
from decaf_model.base.errors import DecafError
from support import clients
from support.drills import START, at, fault, score
from support.servers import free_port, get, running
from support.tools import eventually, need, run

pytestmark = pytest.mark.xdist_group("prometheus")
LOGIN = Login(username="me", password="hush-hush")
BCRYPT = "$2b$04$tSu9.N.gDYmX3HUM0qQLHeHU1wRoYDgPngSQsDlwcRUuWYILbgCR2"  # Of that password.


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Yield the address and CA file of a server behind TLS and a login, with 3,000 s of history."""
    programs = clients.prometheus()
    folder = tmp_path_factory.mktemp("prometheus")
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
    log = folder / "log"
    with (
        log.open("w") as file,
        running(programs / "prometheus", *flags.split(), cwd=folder, stderr=file),
    ):
        eventually(lambda: "Server is ready" in log.read_text(), 120)
        yield f"https://{address}", str(folder / "cert")


def read(api, start, end, step=1, max_gap=120):
    return AlertSeries(api, step, max_gap).read(START + start, START + end).alerts


def test_alerts_across_pages(server):
    """15,000 points, and the first alert lies across the end of the first page.

    With no staleness markers in this history, a series lasts for the 10 s of the lookback.
    """
    alerts = read(Api(server[0], LOGIN, server[1]), 0, 3000, step=0.2)
    assert [(alert.name, alert.labels) for alert in alerts] == [("A", {"node": "gpu-1"})] * 2
    times = []
    for alert in alerts:
        times += [alert.start - START, alert.end - START]
    assert times == pytest.approx([1900, 2109.2, 2500, 2609.2], abs=0.01)


@pytest.mark.parametrize(
    ("login", "span", "cause"),
    [
        (Login(), (0, 3000), "it needs a login"),
        (LOGIN._replace(password="hush-wrong"), (0, 3000), "it refused the login"),
        (LOGIN, (0, 4000), "its data is partial"),
        (LOGIN, (5000, 6000), "its data is empty"),
    ],
)
def test_refusals(server, login, span, cause):
    with pytest.raises(DecafError, match=cause) as raised:
        read(Api(server[0], login, server[1]), *span)
    assert "hush" not in str(raised.value)


def test_a_pending_alert_is_none_and_a_long_gap_can_be_allowed(server):
    api = Api(server[0], LOGIN, server[1])
    assert read(api, 0, 1000) == []
    assert len(read(api, 0, 4000, max_gap=1100)) == 2
    with pytest.raises(DecafError, match="its data is partial"):
        read(api, 0, 4000, max_gap=700)


class Aligning(Api):
    """Moves each range down to multiples of its step, as Thanos's query frontend does."""

    def ask(self, route, **query):
        if route == "query_range":
            step = round(float(query["step"]) * 1000)
            for key in ("start", "end"):
                query[key] = f"{round(float(query[key]) * 1000) // step * step / 1000:.3f}"
        return super().ask(route, **query)


def test_a_server_that_aligns_ranges(server):
    api = Aligning(server[0], LOGIN, server[1])
    rng = random.Random(1)
    for _ in range(3):
        alerts = read(api, rng.uniform(1700, 1890), rng.uniform(2510, 2590))
        assert [(alert.start - START, alert.end - START) for alert in alerts] == [
            (1900, 2110),
            (2500, float("inf")),
        ]


def test_a_query_offset_makes_an_alert_late(tmp_path):
    port = free_port()
    rule = {"alert": "GpuTooHot", "expr": "up", "labels": {"node": "gpu-1"}}
    group = {"name": "gpu", "interval": "500ms", "query_offset": "3s", "rules": [rule]}
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [group]}))
    job = {"job_name": "self", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    config = {"global": {"scrape_interval": "500ms"}, "rule_files": ["rules.yml"]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({**config, "scrape_configs": [job]}))
    flags = "--config.file=prometheus.yml --storage.tsdb.path=data --log.level=warn"
    flags += f" --web.listen-address=127.0.0.1:{port} --scrape.discovery-reload-interval=500ms"
    with running(clients.newer_prometheus(), *flags.split(), cwd=tmp_path):
        eventually(lambda: "GpuTooHot" in get(port, "/api/v1/query?query=ALERTS"), 120)
        (active,) = json.loads(get(port, "/api/v1/alerts"))["data"]["alerts"]
        source = AlertSeries(Api(f"http://127.0.0.1:{port}", Login()), 0.1, 120)
        (alert,) = source.read(time.time() - 1, time.time()).alerts
    fired = parse_instant(active["activeAt"])
    assert alert.start + alert.delay == pytest.approx(fired, abs=0.11)
    broke = alert.start - START - 0.5
    played = [fault("overheat", 0, broke, None)]
    result = score(played, [alert], {"deadline": "2s"}, now=broke + 99)
    assert (result["faults"][0]["detection"], result["faults"][0]["time_to_detect"]) == (
        "late",
        3.5,
    )


def test_a_wrong_address(server):
    for source, cause in (
        (Api(server[0], LOGIN), "certificate is not trusted"),
        (Api(f"{server[0]}/elsewhere", LOGIN, server[1]), "HTTP 404: check the address"),
        (Api(f"http://127.0.0.1:{free_port()}", LOGIN), "cannot reach it"),
    ):
        with pytest.raises(DecafError, match=cause):
            read(source, 0, 3000)


@contextlib.contextmanager
def answering(code, body=""):
    """Serve one answer. Yield the address, and the headers and body of each request."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(
                (self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0)))
            )
            self.send_response(code)
            self.send_header("Location", "/login")
            self.end_headers()
            self.wfile.write(body.encode())

        do_POST = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}", requests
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
    with answering(code, body) as (url, requests), pytest.raises(DecafError, match=cause):
        read(Api(url, Login(token="hush\n", tenant="a")), 0, 9)
    ((headers, _),) = requests
    sent = [headers[name] for name in ("Authorization", "X-Scope-OrgID", "THANOS-TENANT")]
    assert sent == ["Bearer hush", "a", "a"]


@contextlib.contextmanager
def alertmanager(folder, group_interval):
    """Run Alertmanager. Yield functions that post an alert, and that read its webhook's bodies."""
    programs = clients.prometheus()
    port = free_port()

    def post(gpu, start, end=None):
        words = [f"--start={at(start)}"]
        if end:
            words.append(f"--end={at(end)}")
        url = f"--alertmanager.url=http://127.0.0.1:{port}"
        run(programs / "amtool", url, "alert", "add", "GpuHot", "node=gpu-1", f"gpu={gpu}", *words)

    with answering(200) as (url, requests):
        route = {"receiver": "log", "group_wait": "0s", "group_interval": group_interval}
        receivers = [{"name": "log", "webhook_configs": [{"url": url}]}]
        (folder / "config").write_text(json.dumps({"route": route, "receivers": receivers}))
        flags = "--config.file=config --storage.path=. --cluster.listen-address="
        flags += f" --web.listen-address=127.0.0.1:{port}"
        # Debian's build wants its templates in /usr/share.
        script = (
            f'mount --bind "$0/../share" /usr/share && exec "$0/prometheus-alertmanager" {flags}'
        )
        with running("unshare", "-rm", "sh", "-c", script, programs, cwd=folder):
            eventually(lambda: get(port, "/-/ready") == "OK", 120)
            yield post, lambda: b"".join(body for _, body in requests)


def test_the_bodies_of_alertmanager_s_webhook(tmp_path):
    with alertmanager(tmp_path, "200ms") as (post, bodies):
        post(1, 0)
        post(2, 0)
        eventually(lambda: b'"gpu":"2"' in bodies(), 120)
        post(1, 0, 30)
        eventually(lambda: b'"resolved"' in bodies(), 120)
    log = tmp_path / "bodies"
    log.write_bytes(bodies())
    alerts = [
        (alert.name, alert.labels, alert.start, alert.end) for alert in alert_file.load(str(log))
    ]
    assert alerts == [
        ("GpuHot", {"gpu": "1", "node": "gpu-1"}, START, START + 30),
        ("GpuHot", {"gpu": "2", "node": "gpu-1"}, START, float("inf")),
    ]


def test_an_alert_that_fires_again_within_the_group_interval(tmp_path):
    """Its first `resolved` is never sent, which must not let it answer the later faults."""
    with alertmanager(tmp_path, "4s") as (post, bodies):
        post(1, 2)
        eventually(bodies, 120)
        post(1, 2, 11)
        post(1, 22, 31)
        eventually(lambda: at(31).removesuffix(".000Z").encode() in bodies(), 120)
    log = tmp_path / "bodies"
    log.write_bytes(bodies())
    faults = [fault("overheat", 1, start, start + 10) for start in (0, 20, 40, 60)]
    result = score(faults, alert_file.load(str(log)), {"gate": {"min_detected": "100%"}})
    assert [row["detection"] for row in result["faults"]] == ["found", "found", "missed", "missed"]
