"""An encoder that runs in the process that uses it, be that a build's or one of its workers'."""

import threading
from contextlib import ExitStack
from typing import Any

from cachetools import cached

from alleyfix.progress import Reporter
from alleyfix.rpc.encoding import EncoderClient
from alleyfix_services.encoder.engine import EncoderOptions
from alleyfix_services.roles import Role
from alleyfix_services.stack import StackOptions, running


class OwnEncoder(EncoderClient, ExitStack):
    """A copy that is sent to another process starts the same encoder there, once."""

    def __init__(self, options: EncoderOptions, reporter: Reporter) -> None:
        ExitStack.__init__(self)
        self._options = options
        addresses = self.enter_context(running(StackOptions({Role.ENCODER}, encoder=options), reporter))
        EncoderClient.__init__(self, addresses.grpc)

    def __reduce__(self) -> tuple[Any, ...]:
        return _of_this_process, (self._options,)


@cached({}, condition=threading.Condition())
def _of_this_process(options: EncoderOptions) -> OwnEncoder:
    return OwnEncoder(options, Reporter())
