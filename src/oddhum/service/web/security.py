"""Access control: host and origin checks, login sessions, tokens and rate limiting."""

import hmac
import ipaddress
import os
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import urlencode, urlsplit

from fastapi import HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from oddhum.support.errors import InputError

PASSWORD_VARIABLE, TOKEN_VARIABLE = "ODDHUM_PASSWORD", "ODDHUM_TOKEN"
SESSION_SECONDS = 30 * 86_400
RESPONSE_HEADERS = frozendict(
    {
        "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; "
        "media-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
)
MACHINE_READABLE_PATHS = ("/api/", "/metrics")
_PUBLIC_PATHS = ("/login", "/static/")
_SAFE_METHODS = ("GET", "HEAD")
_MIN_SECRET_LENGTH, _MAX_BODY_BYTES = 8, 16_384
_MAX_FAILURES, _FAILURE_SECONDS = 5, 60

type ErrorRenderer = Callable[[Request, HTTPException], Response]


def is_loopback(host: str | None) -> bool:
    """Return whether `host` is `localhost` or a loopback address. It is never resolved."""
    with suppress(ValueError):
        return ipaddress.ip_address(host or "").is_loopback
    return host == "localhost"


def get_client_address(request: Request) -> str:
    return request.client.host if request.client else ""


def get_cookie_name(request: Request) -> str:
    """Cookies ignore ports, so two servers on one host need different names."""
    return f"oddhum_session_{request.scope['server'][1]}"


@dataclass(eq=False)
class AccessControl:
    """Credentials and sessions. Only the event loop's thread uses it, so it has no lock.

    Attributes:
        password: Grants everything. With None, there is no login and only loopback hosts work.
        token: Grants reading the JSON endpoints and the metrics.
    """

    password: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    _session_expiries: dict[str, float] = field(default_factory=dict, repr=False)
    _failures: dict[str, tuple[int, float]] = field(default_factory=dict)

    @classmethod
    def read_environment(cls, host: str) -> AccessControl:
        """Read the credentials for a server that listens on `host`.

        Raises:
            InputError: `host` is not loopback and there is no password, or a secret is too short.
        """
        values = {name: os.environ.get(name) for name in (PASSWORD_VARIABLE, TOKEN_VARIABLE)}
        if not values[PASSWORD_VARIABLE] and not is_loopback(host):
            raise InputError(
                f"host {host!r} is reachable from other computers, and recordings may contain "
                f"speech; set a password in the environment variable {PASSWORD_VARIABLE}"
            )
        for name, value in values.items():
            if value and len(value) < _MIN_SECRET_LENGTH:
                raise InputError(f"{name} must have at least {_MIN_SECRET_LENGTH} characters")
        return cls(values[PASSWORD_VARIABLE] or None, values[TOKEN_VARIABLE] or None)

    def create_session(self, request: Request, password: str) -> str | None:
        """Return a new session id, or None if `password` is incorrect."""
        if not self._verify_secret(request, password.encode(), [self.password]):
            return None
        now, session_id = time.time(), secrets.token_urlsafe()
        self._session_expiries = {
            known_id: expiry for known_id, expiry in self._session_expiries.items() if expiry > now
        } | {session_id: now + SESSION_SECONDS}
        return session_id

    def delete_session(self, request: Request) -> None:
        self._session_expiries.pop(request.cookies.get(get_cookie_name(request), ""), None)

    async def guard_request(
        self,
        request: Request,
        call_next: Callable[[Request], Awaitable[Response]],
        *,
        render_error: ErrorRenderer,
    ) -> Response:
        """The middleware in front of every route."""
        try:
            self._validate_request(request)
            response = self._authenticate(request) or await call_next(request)
        except HTTPException as error:
            response = render_error(request, error)
        response.headers.update(RESPONSE_HEADERS)
        return response

    def _validate_request(self, request: Request) -> None:
        headers = request.headers
        # A DNS-rebinding page has its own name in Host. With a password, it has no cookie.
        if not self.password and not is_loopback(_parse_hostname(headers.get("host", ""))):
            raise HTTPException(
                HTTPStatus.FORBIDDEN,
                f"Open this server as localhost or 127.0.0.1, or set {PASSWORD_VARIABLE}.",
            )
        if _is_cross_origin(request):
            raise HTTPException(HTTPStatus.FORBIDDEN, "Cross-origin requests are refused.")
        body_bytes = int(headers.get("content-length", 0))
        if body_bytes > _MAX_BODY_BYTES or "transfer-encoding" in headers:
            raise HTTPException(
                HTTPStatus.CONTENT_TOO_LARGE,
                f"A request needs a Content-Length of at most {_MAX_BODY_BYTES} bytes.",
            )

    def _authenticate(self, request: Request) -> Response | None:
        """Return the redirect to the login page if it is needed, and None if access is granted."""
        path = request.scope["path"]
        session_id = request.cookies.get(get_cookie_name(request), "")
        has_session = self._session_expiries.get(session_id, 0) > time.time()
        if not self.password or has_session or path.startswith(_PUBLIC_PATHS):
            return None
        is_endpoint, is_safe = (
            path.startswith(MACHINE_READABLE_PATHS),
            request.method in _SAFE_METHODS,
        )
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            accepted = [self.password, self.token if is_endpoint and is_safe else None]
            if self._verify_secret(request, secret.encode("latin-1"), accepted):
                return None
        elif not is_endpoint and is_safe:
            query = urlencode({"next": request.scope["raw_path"]})
            return RedirectResponse(f"/login?{query}", HTTPStatus.SEE_OTHER)
        raise HTTPException(
            HTTPStatus.UNAUTHORIZED,
            "Sign in, or send a bearer token.",
            {"WWW-Authenticate": "Bearer"},
        )

    def _verify_secret(self, request: Request, secret: bytes, accepted: list[str | None]) -> bool:
        """A client over the limit is refused before the comparison, so it learns nothing."""
        now, address = time.monotonic(), get_client_address(request)
        self._failures = {key: entry for key, entry in self._failures.items() if entry[1] > now}
        failure_count, _ = self._failures.get(address, (0, now))
        if failure_count >= _MAX_FAILURES:
            raise HTTPException(
                HTTPStatus.TOO_MANY_REQUESTS,
                "Too many failed attempts. Try again in a minute.",
                {"Retry-After": str(_FAILURE_SECONDS)},
            )
        if any(hmac.compare_digest(secret, os.fsencode(value)) for value in accepted if value):
            return True
        self._failures[address] = failure_count + 1, now + _FAILURE_SECONDS
        return False


def _parse_hostname(host_header: str) -> str | None:
    with suppress(ValueError):
        return urlsplit(f"//{host_header}").hostname
    return None


def _is_cross_origin(request: Request) -> bool:
    """Following a link is allowed, as from a notification. Browsers omit Sec-Fetch-Site on
    unencrypted connections to other computers, and send Origin with every POST."""
    headers = request.headers
    if request.method in _SAFE_METHODS and headers.get("sec-fetch-mode") == "navigate":
        return False
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
