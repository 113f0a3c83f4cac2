"""`salad serve`: the HTTP routes and the server."""

import errno
import gc
import logging
import socket
import threading
from concurrent.futures import Future
from contextlib import suppress
from urllib.parse import parse_qs

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from salad.config.loading import ConfigSource
from salad.hockey import calendar
from salad.service.health import check_health
from salad.utils.errors import InputError, NotEnoughDataError, SaladError, suggest_choice
from salad.utils.serialization import to_json
from salad.utils.workspace import Home
from salad.web.access import (
    CROSS_ORIGIN_MESSAGE,
    RESPONSE_HEADERS,
    TOKEN_VARIABLE,
    AccessPolicy,
    build_unauthorized_response,
    create_login_route,
    guard_requests,
    is_loopback_host,
    is_same_origin,
    read_token,
)
from salad.web.app_state import AppState, CapturedLogs
from salad.web.data_files import DATA_FORMATS, DATA_TABLES
from salad.web.forms import FORM_HANDLERS
from salad.web.page import render_layout, render_page
from salad.web.rendering import ASSETS, render_inline_code
from salad.web.request import PageRequest
from salad.web.warm_up import keep_caches_warm

MAX_PORT = 65535
log = logging.getLogger("salad")

RENDER_TIMEOUT_SECONDS = 5  # a slower render returns a progress page
MAX_FORM_BYTES = 10_000
INTERNAL_ERROR_MESSAGE = "Something went wrong. The terminal that runs Salad has the details."


def serve(
    port: int = 8000, host: str = "127.0.0.1", config: ConfigSource | None = None, home: Home = None
) -> None:
    """Run the web app until it is interrupted.

    Parameters
    ----------
    port : int, default 8000
        The TCP port. 0 selects a free one.
    host : str, default "127.0.0.1"
        The address to listen on. Off loopback, or whenever ``SALAD_WEB_TOKEN`` is set, private data and every write
        require that token.
    config : str, Path or Config, optional
        A preset name, YAML file or loaded config. By default, the config in `settings`.
    home : str or Path, optional
        The workspace directory.

    Returns
    -------
    None

    Examples
    --------
    >>> salad.serve(port=8000, config="lean")  # doctest: +SKIP
    """
    token = read_token()
    data = AppState(config, home)
    with _create_listener(host, port) as listener, suppress(KeyboardInterrupt):
        address, port = listener.getsockname()[:2]
        policy = AccessPolicy(is_loopback_host(address), token)
        if token:
            log.info("Private data and saving require %s. Sign in at /login.", TOKEN_VARIABLE)
        elif not policy.is_loopback:
            log.warning("%s is not set, so the app shows only public data and saves nothing.", TOKEN_VARIABLE)
        app = create_app(data, policy)
        for served_data in (data, app.state.public_data) if policy.requires_token else (data,):
            threading.Thread(target=keep_caches_warm, args=(served_data,), daemon=True).start()
        gc.freeze()  # otherwise each full collection traverses every imported library and delays a response
        url_host = f"[{address}]" if ":" in address else address
        log.info("Serving %s at http://%s:%d (Ctrl+C stops it).", data.home, url_host, port)
        server_config = uvicorn.Config(
            app, log_level="warning", ws="none", lifespan="off", timeout_graceful_shutdown=1
        )
        uvicorn.Server(server_config).run([listener])


def _create_listener(host: str, port: int) -> socket.socket:
    """Return a socket listening on `host` and `port`. Raise `InputError` if it cannot be bound."""
    if not 0 <= port <= MAX_PORT:
        raise InputError(f"The port must be from 0 to {MAX_PORT}, not {port}.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(
                f"Port {port} is in use. Choose another with --port, or --port 0 for any."
            ) from None
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None


class _RenderJob:
    """A page render in its own thread, so that training a model blocks no other request."""

    def __init__(self, request: PageRequest) -> None:
        self.captured_logs = CapturedLogs()
        self.response = Future[Response]()
        threading.Thread(target=self._render, args=(request,), daemon=True).start()

    def _render(self, request: PageRequest) -> None:
        try:
            response = HTMLResponse(render_page(request, self.captured_logs), headers=RESPONSE_HEADERS)
        except Exception:
            log.exception("Rendering page %r failed.", request.page)
            error_html = request.render_message("problem", INTERNAL_ERROR_MESSAGE)
            response = HTMLResponse(
                render_layout(request, "A fault in Salad", error_html), 500, RESPONSE_HEADERS
            )
        self.response.set_result(response)


class _RouteHandlers:
    """The HTTP handlers, with the renders in progress and the confirmations of submitted forms."""

    def __init__(self, data: AppState, policy: AccessPolicy) -> None:
        self.data = data
        self.public_data = AppState(data.config, data.home, public=True)
        self.policy = policy
        self._jobs: dict[tuple[bool, str, str], _RenderJob] = {}
        self._confirmations: dict[bytes, str] = {}
        self._save_lock = threading.Lock()

    def _select_data(self, http_request: Request) -> AppState:
        return self.data if self.policy.is_authorized(http_request) else self.public_data

    def get_page(self, http_request: Request) -> Response:
        """Return the rendered page or, after `RENDER_TIMEOUT_SECONDS`, a self-refreshing progress page."""
        data = self._select_data(http_request)
        request = PageRequest(data, parse_qs(http_request.url.query))
        key = (data.public, http_request.url.query, data.get_version())
        job = self._jobs.get(key) or _RenderJob(request)
        self._jobs[key] = job
        try:
            response = job.response.result(None if request.get_parameter("part") else RENDER_TIMEOUT_SECONDS)
        except TimeoutError:
            progress = "" if data.public else job.captured_logs.progress  # it may contain a private path
            progress_html = request.render_macro("components.html", "render_progress", progress=progress)
            return HTMLResponse(
                render_layout(request, "One moment", progress_html, refresh=1), headers=RESPONSE_HEADERS
            )
        self._jobs.pop(key, None)
        return response

    async def post_form(self, http_request: Request) -> Response:
        """Run the form's handler and return its confirmation, or its error message with status 422."""
        if not self.policy.is_authorized(http_request):
            return build_unauthorized_response()
        # Another site can make a browser send the cookie, but not the Authorization header.
        if not is_same_origin(http_request) and not self.policy.has_bearer_token(http_request):
            return PlainTextResponse(CROSS_ORIGIN_MESSAGE, 403)
        body = await http_request.body()
        form = PageRequest(self.data, parse_qs(body.decode(errors="replace")))
        if form.get_parameter("action") not in FORM_HANDLERS:
            return PlainTextResponse(f"Invalid form: action must be one of {', '.join(FORM_HANDLERS)}.", 400)
        try:
            return HTMLResponse(render_inline_code(await run_in_threadpool(self._save_once, body, form)))
        except (SaladError, OSError) as error:
            return HTMLResponse(render_inline_code(f"Not saved. {error}"), 422)

    def _save_once(self, body: bytes, form: PageRequest) -> str:
        """Run the form's handler idempotently: a repeated `body` with a `token` returns the first confirmation."""
        with self._save_lock:
            if body not in self._confirmations or not form.get_parameter("token"):
                self._confirmations[body] = FORM_HANDLERS[form.get_parameter("action")](form)
            return self._confirmations[body]

    def get_version(self, http_request: Request) -> Response:
        """Return the data version, which an open page polls to detect that it is stale."""
        return PlainTextResponse(self._select_data(http_request).get_version(), headers=RESPONSE_HEADERS)

    def get_data_file(self, http_request: Request) -> Response:
        """Return a table of `DATA_TABLES` for the `date` in the path or the query, or an error as JSON."""
        name, _, extension = http_request.path_params["file_name"].rpartition(".")
        if name not in DATA_TABLES or extension not in DATA_FORMATS:
            hint = suggest_choice(name or extension, DATA_TABLES)
            return _build_error_response(f"Expected api/NAME.csv or api/NAME.json. {hint}", 404)
        date = http_request.path_params.get("date") or http_request.query_params.get("date", "")
        try:
            if date:
                calendar.parse_day(date)
        except InputError as error:
            return _build_error_response(str(error), 400)

        data = self._select_data(http_request)
        try:
            table = DATA_TABLES[name](PageRequest(data, {"date": [date]}))
        except NotEnoughDataError as error:
            message = str(error).replace(str(data.home), "SALAD_HOME") if data.public else str(error)
            return _build_error_response(message, 404)
        except (SaladError, OSError) as error:
            log.warning("Computing the table %r failed. %s", name, error)
            # The error may contain a path.
            return _build_error_response(INTERNAL_ERROR_MESSAGE if data.public else str(error), 500)
        serialize, media_type = DATA_FORMATS[extension]
        return Response(serialize(table), headers=RESPONSE_HEADERS, media_type=media_type)

    def get_health(self, _: Request) -> Response:
        """Return the rows of `check_health` as JSON, with status 503 if one is a breach or the checks fail."""
        data = self.public_data
        key = (data.get_version(), calendar.now().floor("min"))
        try:
            checks = data.memoize("health", key, lambda: check_health(data.home, data.config))
        except (SaladError, OSError) as error:
            log.warning("The health checks failed. %s", error)
            return _build_error_response(INTERNAL_ERROR_MESSAGE, 503)
        status_code = 503 if checks["status"].eq("breach").any() else 200
        return Response(to_json(checks), status_code, RESPONSE_HEADERS, "application/json")


def _build_error_response(message: str, status_code: int) -> Response:
    return JSONResponse({"error": message}, status_code, RESPONSE_HEADERS)


def create_app(data: AppState, policy: AccessPolicy | None = None) -> Starlette:
    """Create the ASGI application that serves the workspace of `data`. The default `policy` is for loopback."""
    policy = policy or AccessPolicy()
    handlers = _RouteHandlers(data, policy)
    # Without `no-cache`, a browser could run an older release's script on this one's pages.
    asset_routes = [
        Route(f"/{name}", Response(text, media_type=media_type, headers={"Cache-Control": "no-cache"}))
        for name, (text, media_type) in ASSETS.items()
    ]
    routes = [
        Route("/", handlers.get_page),
        Route("/", handlers.post_form, methods=["POST"]),
        Route("/stamp", handlers.get_version),
        Route("/api/{file_name}", handlers.get_data_file),
        Route("/api/{date}/{file_name}", handlers.get_data_file),
        Route("/health", handlers.get_health),
        create_login_route(policy),
    ]
    app = Starlette(
        routes=[*routes, *asset_routes],
        middleware=[Middleware(guard_requests, policy)],
        max_body_size=MAX_FORM_BYTES,
    )
    app.state.public_data = handlers.public_data
    return app
