"""Query a server that has Prometheus's HTTP API, and keep its login out of every message."""

from __future__ import annotations

import base64
import contextlib
import http.client
import json
import ssl
import urllib.error
import urllib.parse
import urllib.request
from typing import Any, NamedTuple

from decaf_model.base.errors import DecafError, quote

MAX_BYTES = 512 << 20
SECONDS = 130  # Just over Prometheus's own limit on a query.
TENANT_HEADERS = ("X-Scope-OrgID", "THANOS-TENANT")  # Mimir's and Cortex's, and Thanos's.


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
        headers = {}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token.strip()}"
        elif self.username:
            pair = base64.b64encode(f"{self.username}:{self.password}".encode()).decode()
            headers["Authorization"] = f"Basic {pair}"
        if self.tenant:
            headers.update(dict.fromkeys(TENANT_HEADERS, self.tenant))
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise DecafError("Prometheus's token and tenant must each be one line of ASCII")
        return headers


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Refuses redirects, as urllib would send the login on with them."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Api:
    def __init__(self, url: str, login: Login, ca_file: str | None = None) -> None:
        self.url = _checked(url.strip())
        self._headers = login.headers()
        sent = self._headers.get("Authorization", "").partition(" ")[2]
        self._secrets = [secret for secret in (sent, login.password) if secret]
        try:
            context = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise DecafError(f"not a CA file in PEM: {error.strerror}", ca_file or "") from None
        secure = urllib.request.HTTPSHandler(context=context)
        self._opener = urllib.request.build_opener(secure, _NoRedirects)

    def ask(self, route: str, **query: str) -> Any:
        """Return the `result` of a query."""
        url = f"{self.url}/api/v1/{route}?{urllib.parse.urlencode(query)}"
        try:
            request = urllib.request.Request(url, headers=self._headers)
            with self._opener.open(request, timeout=SECONDS) as response:
                body = response.read(MAX_BYTES + 1)
        except urllib.error.HTTPError as error:
            raise self.error(self._refusal(error)) from None
        except (OSError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", None) or error
            if isinstance(reason, ssl.SSLCertVerificationError):
                cause = f"its certificate is not trusted: {reason.verify_message}; give its CA file"
                raise self.error(cause) from None
            raise self.error(f"cannot reach it: {reason}") from None
        if len(body) > MAX_BYTES:
            raise self.error(f"an answer is over {MAX_BYTES >> 20} MiB; lengthen the step")
        answer = json.loads(body)
        if answer["status"] != "success":
            raise self.error(f"the query failed: {answer.get('error')}")
        if answer.get("warnings") or answer.get("isPartial"):
            raise self.error(f"its answer is partial: {answer.get('warnings') or 'isPartial'}")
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

    def error(self, cause: str) -> DecafError:
        return DecafError(self._hidden(cause)[:500], self.url)


def _checked(url: str) -> str:
    """Return the address without its API's path. An error omits it, as it may hold a secret."""
    if "@" in url or "?" in url:
        raise DecafError("Prometheus's address may have no login or query; give a login separately")
    with contextlib.suppress(ValueError):
        parts = urllib.parse.urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.rstrip("/").removesuffix("/api/v1")
    raise DecafError("expected Prometheus's address, such as http://prometheus:9090")
