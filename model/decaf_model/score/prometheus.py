"""Read the alerts that fired from the `ALERTS` series of a Prometheus-compatible server."""

from __future__ import annotations

import base64
import contextlib
import http.client
import json
import math
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from typing import Any, NamedTuple

from decaf_model.base.durations import format_instant
from decaf_model.base.errors import DecafError, quote
from decaf_model.score.alerts import Alert
from decaf_model.score.truth import OPEN, clock_offset

POINTS_A_PAGE = 10_000  # Prometheus refuses over 11,000.
MAX_PAGES = 1000
MAX_BYTES = 512 << 20
SECONDS = 130  # Just over Prometheus's own limit on a query.
FIRING = 'ALERTS{alertstate="firing"}'
LAST_SCRAPE = "max(timestamp(up))"
Point = tuple[dict[str, str], int, str]  # A series, the number of a step, and its value there.


class Login(NamedTuple):
    token: str = ""
    username: str = ""
    password: str = ""
    tenant: str = ""

    def headers(self) -> dict[str, str]:
        if self.token and (self.username or self.password):
            raise DecafError("give Prometheus a token or a username and password, not both")
        if self.password and not self.username:
            raise DecafError("Prometheus's password needs a username")
        pair = base64.b64encode(f"{self.username}:{self.password}".encode()).decode()
        login = f"Bearer {self.token.strip()}" if self.token else self.username and f"Basic {pair}"
        headers = {"Authorization": login, "X-Scope-OrgID": self.tenant}
        if not all(x.isascii() and x.isprintable() for x in headers.values()):
            raise DecafError("Prometheus's token and tenant must each be one line of ASCII")
        return {key: value for key, value in headers.items() if value}


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would send the login on to wherever it is pointed."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Prometheus:
    def __init__(self, url: str, login: Login, ca_file: str | None = None) -> None:
        self.url, self._headers = _checked(url.strip()), login.headers()
        sent = self._headers.get("Authorization", "").partition(" ")[2]
        self._secrets = [x for x in (sent, login.password) if x]
        try:
            context = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise DecafError(f"not a CA file in PEM: {error.strerror}", ca_file or "") from None
        secure = urllib.request.HTTPSHandler(context=context)
        self._opener = urllib.request.build_opener(secure, _NoRedirects)
        self.offset = 0.0

    def alerts(self, start: float, end: float, step: float, max_gap: float) -> list[Alert]:
        """One that was firing before `start` begins a step before it."""
        try:
            asked, theirs = time.time(), float(self._ask("query", query="time()")[1])
            self.offset = clock_offset(theirs, asked, time.time())
            start, end = start + self.offset, end + self.offset
            self._check_coverage(start, end, max_gap)
            found = self._firing(round(start - step, 3), end, step)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise self._error("its answer is not that of Prometheus's API") from None
        if not found:
            raise self._error(
                f"no alert fired from {format_instant(start)} to {format_instant(end)};"
                " check that this server evaluates the rules"
            )
        return found

    def _check_coverage(self, start: float, end: float, max_gap: float) -> None:
        """No alert while the server was down is not the same as a missed fault."""
        count = max(1, math.ceil((end - start) / (max_gap / 4)))
        step = max(0.001, math.floor(1000 * (end - start) / count) / 1000)
        latest = {n: float(x) for _, n, x in self._range(LAST_SCRAPE, start, count, step)}
        for number in range(count + 1):
            if (when := start + number * step) - latest.get(number, -math.inf) > max_gap:
                raise self._error(
                    f"its data is {'partial' if latest else 'empty'}: it had no recent sample of"
                    f" `up` at {format_instant(when)}, during the drill"
                )

    def _firing(self, start: float, end: float, step: float) -> list[Alert]:
        last = int((end - start) / step)
        runs: dict[frozenset[tuple[str, str]], list[list[int]]] = {}
        series, own = None, list[list[int]]()
        for labels, number, _ in self._range(FIRING, start, last, step):
            if labels is not series:
                series, own = labels, runs.setdefault(frozenset(labels.items()), [])
            if own and own[-1][1] == number - 1:
                own[-1][1] = number
            else:
                own.append([number, number])
        found, zero = [], start - self.offset
        for key, own in runs.items():
            labels = {x: text for x, text in sorted(key) if x not in ("__name__", "alertstate")}
            name = labels.pop("alertname")
            for first, final in own:
                ended = OPEN if final == last else zero + (final + 1) * step
                found.append(Alert(name, labels, zero + first * step, ended))
        return found

    def _range(self, query: str, start: float, last: int, step: float) -> Iterator[Point]:
        if last >= MAX_PAGES * POINTS_A_PAGE:
            limit = f"{MAX_PAGES * POINTS_A_PAGE:,}"
            raise self._error(f"the drill is over {limit} steps long; narrow it, or lengthen them")
        for first in range(0, last + 1, POINTS_A_PAGE):
            final = min(last, first + POINTS_A_PAGE - 1)
            span = {"start": f"{start + first * step:.3f}", "end": f"{start + final * step:.3f}"}
            for series in self._ask("query_range", query=query, step=f"{step:.3f}", **span):
                for when, value in series["values"]:
                    yield series["metric"], round((when - start) / step), value

    def _ask(self, route: str, **query: str) -> Any:
        url = f"{self.url}/api/v1/{route}?{urllib.parse.urlencode(query)}"
        try:
            request = urllib.request.Request(url, headers=self._headers)
            with self._opener.open(request, timeout=SECONDS) as response:
                body = response.read(MAX_BYTES + 1)
        except urllib.error.HTTPError as error:
            raise self._error(self._refusal(error)) from None
        except (OSError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", None) or error
            if isinstance(reason, ssl.SSLCertVerificationError):
                cause = f"its certificate is not trusted: {reason.verify_message}; give its CA file"
                raise self._error(cause) from None
            raise self._error(f"cannot reach it: {reason}") from None
        if len(body) > MAX_BYTES:
            raise self._error(f"an answer is over {MAX_BYTES >> 20} MiB; lengthen the step")
        answer = json.loads(body)
        if answer["status"] != "success":
            raise self._error(f"the query failed: {answer.get('error')}")
        if answer.get("warnings") or answer.get("isPartial"):
            raise self._error(f"its answer is partial: {answer.get('warnings') or 'isPartial'}")
        return answer["data"]["result"]

    def _refusal(self, error: urllib.error.HTTPError) -> str:
        if error.code in (401, 403):
            has_login = "Authorization" in self._headers
            return f"it {'refused the' if has_login else 'needs a'} login (HTTP {error.code})"
        if error.code < 400:
            target = error.headers.get("Location", "").partition("?")[0]
            return f"it redirects to {quote(self._hidden(target))}; give the final address"
        cause = "check the address" if error.code == 404 else error.reason
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            cause = json.loads(error.read(1 << 16))["error"]
        return f"it answered HTTP {error.code}: {cause}"

    def _hidden(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "********")
        return text

    def _error(self, cause: str) -> DecafError:
        return DecafError(self._hidden(cause)[:500], self.url)


def _checked(url: str) -> str:
    """An address that is refused is not repeated, as it may hold a secret."""
    if "@" in url or "?" in url:
        raise DecafError("Prometheus's address may have no login or query; give a login separately")
    with contextlib.suppress(ValueError):
        parts = urllib.parse.urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.rstrip("/").removesuffix("/api/v1")
    raise DecafError("expected Prometheus's address, such as http://prometheus:9090")
