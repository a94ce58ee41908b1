"""A guarded HTTP server for a service's pages."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import uvicorn
from a2wsgi import WSGIMiddleware
from flask import Blueprint, Flask, Response, g, request
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ValidationError
from werkzeug.exceptions import HTTPException, UnsupportedMediaType

from alleyfix.access.guard import Guard
from alleyfix.access.links import split_address
from alleyfix.calls import Call, Priority, set_call
from alleyfix.errors import (
    AlleyfixError,
    ForbiddenError,
    InputError,
    NotFoundError,
    OverloadedError,
    UnavailableError,
    UnknownTokenError,
)
from alleyfix.logs import record_call
from alleyfix.rpc.slow_clients import Impatient, WholeBodies

Model = TypeVar("Model", bound=BaseModel)
MAX_REQUEST_BYTES = 24 * 2**20  # Room for a frame in base64.
THREADS, DEADLINE_S = 16, 60.0
STATUSES = {
    UnknownTokenError: 401,
    ForbiddenError: 403,
    NotFoundError: 404,
    InputError: 400,
    OverloadedError: 429,
    UnavailableError: 503,
    AlleyfixError: 500,
}


def _failure(error: Exception) -> tuple[dict[str, str], int]:
    if isinstance(error, HTTPException):
        return {"error": error.description or error.name}, error.code or 500
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return {"error": f"{'.'.join(map(str, first['loc'])) or 'the body'}: {first['msg']}"}, 400
    return {"error": str(error)}, next(status for kind, status in STATUSES.items() if isinstance(error, kind))


def json_body(model: type[Model]) -> Model:
    """Pydantic's parser, unlike Python's, has a limit on nesting."""
    if not request.is_json:
        raise UnsupportedMediaType("the body must be sent as application/json")
    return model.model_validate_json(request.get_data())


def metrics_page() -> Blueprint:
    page = Blueprint("metrics", __name__)
    page.add_url_rule("/metrics", "metrics", lambda: Response(generate_latest(), content_type=CONTENT_TYPE_LATEST))
    return page


def _web_app(pages: list[Blueprint], guard: Guard, host: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    if not guard.secrets:  # Another site must not reach a loopback server by pointing its own name here.
        app.config["TRUSTED_HOSTS"] = [host, "127.0.0.1", "localhost"]
    for page in pages:
        app.register_blueprint(page)
    for kind in (AlleyfixError, ValidationError, HTTPException):
        app.register_error_handler(kind, _failure)

    @app.before_request
    def admit() -> None:
        g.started_s, g.call, given = time.monotonic(), Call(), request.authorization
        set_call(g.call)
        if request.blueprint:
            token = guard.admit((given and (given.token or given.password)) or "", f"page/{request.blueprint}")
            guard.spend(token)
            set_call(Call(g.call.id, Priority.of(token), g.started_s + DEADLINE_S, token))

    @app.after_request
    def finish(response: Response) -> Response:
        response.headers.update(
            {
                "Cache-Control": "no-store",
                "X-Frame-Options": "DENY",
                "X-Content-Type-Options": "nosniff",
                "X-Request-Id": g.call.id,
            }
        )
        if response.status_code == 401:
            response.headers["WWW-Authenticate"] = 'Basic realm="Alleyfix: any name, and your token as the password"'
        record_call(request.endpoint or "unknown", str(response.status_code), g.started_s)
        return response

    return app


@contextmanager
def serving_pages(pages: list[Blueprint], guard: Guard, listen: str) -> Iterator[str]:
    """Yields the URL. Request bodies are held in memory only."""
    guard.check_listening(listen)
    host, port = split_address(listen)
    try:
        listener = socket.create_server(
            (host.strip("[]"), port), family=socket.AF_INET6 if "[" in host else socket.AF_INET
        )
    except OSError as error:
        raise UnavailableError(f"cannot listen on {listen}: {error.strerror}") from None
    config = uvicorn.Config(
        WholeBodies(WSGIMiddleware(_web_app(pages, guard, host), THREADS), guard, MAX_REQUEST_BYTES),  # type: ignore[arg-type]
        http=Impatient,
        ssl_certfile=guard.secrets.certificate_file if guard.secrets else None,
        ssl_keyfile=guard.secrets.key_file if guard.secrets else None,
        timeout_graceful_shutdown=2,
        log_config=None,
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
    )
    server, url = (
        uvicorn.Server(config),
        f"{'https' if guard.secrets else 'http'}://{host}:{listener.getsockname()[1]}/",
    )
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join(3)
