"""Access control: the loopback guard, the token, and signing in with it."""

import hmac
import os
from dataclasses import dataclass, field
from datetime import timedelta
from ipaddress import ip_address
from urllib.parse import parse_qs, urlsplit

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from salad.utils.errors import InputError
from salad.web.rendering import render_template

TOKEN_VARIABLE = "SALAD_WEB_TOKEN"
MIN_TOKEN_LENGTH = 16
SESSION_COOKIE = "salad_session"
SESSION_DURATION = timedelta(days=30)
PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
RESPONSE_HEADERS = {"Cache-Control": "no-store", "Content-Security-Policy": "frame-ancestors 'none'"}
CROSS_ORIGIN_MESSAGE = "Cross-origin POST rejected: Origin must match Host."


def read_token() -> str | None:
    """Return the token in `TOKEN_VARIABLE`, or None if it is unset. Raise `InputError` if it is weak or not ASCII."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if token and (len(token) < MIN_TOKEN_LENGTH or not token.isascii() or not token.isprintable()):
        raise InputError(
            f"{TOKEN_VARIABLE} must have at least {MIN_TOKEN_LENGTH} printable ASCII characters. "
            "Generate one with `openssl rand -hex 24`."
        )
    return token or None


def is_loopback_host(hostname: str | None) -> bool:
    """Return whether `hostname` is `localhost` or a loopback address."""
    try:
        return hostname == "localhost" or ip_address(hostname or "").is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class AccessPolicy:
    """Decides which requests may read private data and write.

    With a `token`, those that present it may. Without one, all may if the server is on loopback, and otherwise none.
    """

    is_loopback: bool = True
    token: str | None = field(default=None, repr=False)

    @property
    def requires_token(self) -> bool:
        """Whether a request without the token is limited to public data."""
        return self.token is not None or not self.is_loopback

    @property
    def session_key(self) -> str | None:
        """The value of the session cookie. It is derived from `token`, so that a browser does not store that."""
        return self.token and hmac.new(self.token.encode(), SESSION_COOKIE.encode(), "sha256").hexdigest()

    def has_bearer_token(self, request: Request) -> bool:
        """Return whether the Authorization header of `request` has the token."""
        return _matches_secret(_get_bearer_token(request), self.token)

    def has_invalid_bearer_token(self, request: Request) -> bool:
        """Return whether a token is required, and the Authorization header of `request` has another."""
        return self.requires_token and bool(_get_bearer_token(request)) and not self.has_bearer_token(request)

    def is_authorized(self, request: Request) -> bool:
        """Return whether `request` may read private data and write."""
        has_session = _matches_secret(request.cookies.get(SESSION_COOKIE, ""), self.session_key)
        return not self.requires_token or has_session or self.has_bearer_token(request)


def _get_bearer_token(request: Request) -> str:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    return credentials.strip() if scheme.lower() == "bearer" else ""


def _matches_secret(candidate: str, secret: str | None) -> bool:
    return secret is not None and hmac.compare_digest(candidate.encode(), secret.encode())


def is_same_origin(request: Request) -> bool:
    """Return whether a browser sent `request` from one of the app's own pages.

    `Sec-Fetch-Site` covers a reverse proxy that rewrites the Host header.
    """
    has_own_origin = urlsplit(request.headers.get("origin", "")).netloc == request.headers.get("host")
    return has_own_origin or request.headers.get("sec-fetch-site") == "same-origin"


def build_unauthorized_response() -> Response:
    """Return the 401 response to a write without the token, or to a request with a wrong one."""
    return PlainTextResponse(
        f"This request needs the token in {TOKEN_VARIABLE}. Sign in at /login, or send it as a Bearer token.",
        401,
        {"WWW-Authenticate": "Bearer"},
    )


def guard_requests(app: ASGIApp, policy: AccessPolicy) -> ASGIApp:
    """Wrap `app` to reject a wrong token or, if `policy` requires none, a request that is not local."""

    async def check_request(scope: Scope, receive: Receive, send: Send) -> None:
        handler = app
        if scope["type"] == "http":
            request = Request(scope)
            if policy.has_invalid_bearer_token(request):
                handler = build_unauthorized_response()
            elif not policy.requires_token and not _is_local_request(request.headers):
                handler = PlainTextResponse(
                    "Host and Origin must be loopback. Open the URL that `salad serve` printed. "
                    f"Behind a reverse proxy, set {TOKEN_VARIABLE}.",
                    403,
                )
        await handler(scope, receive, send)

    return check_request


def _is_local_request(headers: Headers) -> bool:
    """Return whether `headers` name a loopback Host and Origin, and no proxy.

    Binding to loopback is not sufficient: any site open in the user's browser can send requests to it.
    """
    host = f"//{headers.get('host')}"
    origin = headers.get("origin", host)
    is_proxied = any(name in headers for name in PROXY_HEADERS)
    return not is_proxied and all(is_loopback_host(urlsplit(url).hostname) for url in (host, origin))


def create_login_route(policy: AccessPolicy) -> Route:
    """Create the `/login` route, whose form exchanges the token for a session cookie, or deletes that cookie."""

    def render_form(request: Request, status_code: int) -> Response:
        html = render_template(
            "login.html",
            has_token=policy.token is not None,
            is_authorized=policy.is_authorized(request),
            is_rejected=status_code != 200,
            token_variable=TOKEN_VARIABLE,
        )
        return HTMLResponse(html, status_code, RESPONSE_HEADERS)

    async def handle_login(request: Request) -> Response:
        if request.method != "POST":
            return render_form(request, 200)
        if not is_same_origin(request):
            return PlainTextResponse(CROSS_ORIGIN_MESSAGE, 403)
        form = parse_qs((await request.body()).decode(errors="replace"))
        response = RedirectResponse("./", 303)
        if "sign_out" in form:
            response.delete_cookie(SESSION_COOKIE)
        elif policy.session_key and _matches_secret(form.get("token", [""])[0].strip(), policy.token):
            response.set_cookie(
                SESSION_COOKIE,
                policy.session_key,
                max_age=int(SESSION_DURATION.total_seconds()),
                secure=request.headers.get("origin", "").startswith("https:"),
                httponly=True,
                samesite="lax",
            )
        else:
            return render_form(request, 403)
        return response

    return Route("/login", handle_login, methods=["GET", "POST"])
