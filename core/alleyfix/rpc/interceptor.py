"""What happens around every gRPC call: its token is checked, its deadline noted, and its errors become statuses."""

import logging
import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import Any

import grpc

from alleyfix.access.guard import Guard
from alleyfix.access.tokens import Token
from alleyfix.calls import Call, Priority, acting_for
from alleyfix.errors import AlleyfixError
from alleyfix.logs import record_call
from alleyfix.rpc.channels import OWN_ERROR, PRIORITY, REQUEST_ID, STATUS_CODES

log = logging.getLogger(__name__)
GIVEN_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
INTERNAL = ("alleyfix.v1.EncoderService/", "alleyfix.v1.IndexService/")


@contextmanager
def _answering(method: str, call: Call, context: grpc.ServicerContext) -> Iterator[None]:
    status, started_s = grpc.StatusCode.CANCELLED, time.monotonic()
    with acting_for(call):
        try:
            yield
            status = grpc.StatusCode.OK
        except grpc.RpcError:  # The caller has gone.
            raise
        except Exception as error:
            if not isinstance(error, AlleyfixError | OSError):
                log.exception("a call failed")
            status = next(
                (code for kind, code in STATUS_CODES.items() if isinstance(error, kind)), grpc.StatusCode.INTERNAL
            )
            context.set_trailing_metadata((OWN_ERROR, (REQUEST_ID, call.id)))
            context.abort(status, (str(error) or type(error).__name__)[:500])
        finally:
            record_call(method, status.name, started_s)


def _priority(method: str, token: Token | None, asked: str) -> Priority:
    """Only another service is taken at its word."""
    if method.startswith(INTERNAL):
        return Priority.__members__.get(asked, Priority.LIVE)
    return Priority.of(token)


class Interceptor(grpc.ServerInterceptor):
    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        if (handler := continuation(handler_call_details)) is None:
            return None
        method, headers = handler_call_details.method[1:], dict(handler_call_details.invocation_metadata)
        secret, given_id = headers.get("authorization", "").removeprefix("Bearer "), headers.get(REQUEST_ID, "")
        request_id = given_id if GIVEN_ID.fullmatch(given_id) else Call().id
        try:
            token = self._guard.admit(secret, method)
            if not method.endswith("/Upload"):  # A survey may be thousands of photos.
                self._guard.spend(token)
        except (AlleyfixError, OSError) as error:
            return _refusal(method, Call(request_id), error)
        if not method.startswith("alleyfix."):
            return handler
        kind = "_".join(
            "stream" if flag else "unary" for flag in (handler.request_streaming, handler.response_streaming)
        )

        def checked(messages: Iterator[Any]) -> Iterator[Any]:
            """A token that is revoked ends its open streams too."""
            for message in messages:
                self._guard.admit(secret, method)
                yield message

        @contextmanager
        def serving(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            left_s = context.time_remaining()
            deadline_s = time.monotonic() + left_s if left_s is not None and left_s < 1e6 else math.inf
            call = Call(request_id, _priority(method, token, headers.get(PRIORITY, "")), deadline_s, token)
            with (
                _answering(method, call, context),
                nullcontext() if kind == "unary_unary" else self._guard.streaming(token),
            ):
                yield getattr(handler, kind)(checked(request) if handler.request_streaming else request, context)

        def one(request: Any, context: grpc.ServicerContext) -> Any:
            with serving(request, context) as reply:
                return reply

        def many(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            with serving(request, context) as replies, closing(replies):
                yield from checked(replies)

        return handler._replace(**{kind: many if handler.response_streaming else one})


def _refusal(method: str, call: Call, error: Exception) -> Any:
    """A handler for a stream, whatever the call is, so that none of a stranger's message is read."""

    def refuse(_: Any, context: grpc.ServicerContext) -> None:
        with _answering(method, call, context):
            raise error

    return grpc.stream_unary_rpc_method_handler(refuse)
