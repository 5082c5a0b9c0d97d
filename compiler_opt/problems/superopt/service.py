"""Serves `ScheduleService.GetStokeMsg`, as schedule.proto describes it."""

from __future__ import annotations

import asyncio
import concurrent.futures
import functools
import logging
import math
import re
import threading
from collections.abc import Callable
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from compiler_opt.core.errors import ConfigError

_LOG = logging.getLogger(__name__)

DEFAULT_ADDRESS = "127.0.0.1:50055"
_OPTIONS = (
    # Otherwise a second server would share the port, and silently take half the calls.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", 1 << 18),
    # Finds clients that vanish without closing their connection.
    ("grpc.keepalive_time_ms", 30_000),
)

# From the code and its cost to an action, now or later. The future is cancelled if the client goes.
Answerer = Callable[[str, float], "int | concurrent.futures.Future[int]"]


@functools.cache
def message_classes() -> tuple[Any, Any]:
    """Returns the request and the response. Generated code would tie us to one protobuf release."""
    field = descriptor_pb2.FieldDescriptorProto
    messages = {
        "MsgStokeRequest": {"code": field.TYPE_STRING, "cost": field.TYPE_DOUBLE},
        "MsgStokeResponse": {"action": field.TYPE_INT32},
    }
    file = descriptor_pb2.FileDescriptorProto(name="schedule.proto", syntax="proto3")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for number, (field_name, kind) in enumerate(fields.items(), 1):
            message.field.add(name=field_name, number=number, type=kind, label=field.LABEL_OPTIONAL)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    request, response = map(
        message_factory.GetMessageClass, map(pool.FindMessageTypeByName, messages)
    )
    return request, response


def split_address(address: str) -> tuple[str, int]:
    """With no host, or `localhost`, it is the IPv4 loopback. Port 0 is any free one."""
    match = re.fullmatch(r"(?:(\[[\w:.]+\]|[\w.-]*):)?([0-9]{1,5})", str(address).strip())
    if not match or int(match[2]) > 65535:
        raise ConfigError(f"{address!r} is not an address. Write host:port, as {DEFAULT_ADDRESS}.")
    return "127.0.0.1" if match[1] in (None, "", "localhost") else match[1], int(match[2])


class ScheduleServer:
    """Listens from its creation until `close`.

    Calls are coroutines on a thread of their own, so stalled clients use up no pool of workers.
    """

    def __init__(self, answer: Answerer, address: str = DEFAULT_ADDRESS) -> None:
        host, port = split_address(address)
        self._answer = answer
        self._stop: concurrent.futures.Future[None] = concurrent.futures.Future()
        bound: concurrent.futures.Future[int] = concurrent.futures.Future()
        serving = self._serve(f"{host}:{port}", bound)
        self._thread = threading.Thread(target=asyncio.run, args=(serving,), daemon=True)
        self._thread.start()
        try:
            self.address = f"{host}:{bound.result()}"
        except RuntimeError as error:
            raise ConfigError(
                f"Cannot listen on {host}:{port}: it is in use, or is not an address of this "
                "machine. Choose another."
            ) from error
        if not host.startswith(("127.", "[::1]")):
            _LOG.warning("Other machines can reach %s, and it asks for no password.", self.address)

    def close(self) -> None:
        """Calls that are still waiting fail."""
        if not self._stop.done():
            self._stop.set_result(None)
        self._thread.join()

    async def _serve(self, address: str, bound: concurrent.futures.Future[int]) -> None:
        try:
            request, response = message_classes()
            method = grpc.unary_unary_rpc_method_handler(
                self._handle, request.FromString, response.SerializeToString
            )
            service = grpc.method_handlers_generic_handler(
                "ScheduleService", {"GetStokeMsg": method}
            )
            server = grpc.aio.server(handlers=[service], options=_OPTIONS)
            port = server.add_insecure_port(address)
            await server.start()
        except Exception as error:  # The creating thread raises it.
            bound.set_exception(error)
            return
        bound.set_result(port)
        await asyncio.wrap_future(self._stop)
        await server.stop(grace=0.2)

    async def _handle(self, request: Any, context: Any) -> Any:
        if not math.isfinite(request.cost):
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "Send a finite cost.")
        answer = self._answer(request.code, request.cost)
        action = answer if isinstance(answer, int) else await asyncio.wrap_future(answer)
        return message_classes()[1](action=action)
