"""The one gRPC layer: messages from .proto files, served and called over Unix sockets."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.const import Cardinality, Handler, Status
from grpclib.encoding.proto import ProtoCodec
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError
from grpclib.server import Server, Stream

from decaf_model.base import files
from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree

TROUBLE = (OSError, GRPCError, ProtocolError, StreamTerminatedError)


class Messages:
    """Those of a folder's messages.proto. Hosts have no protoc, so its descriptor is beside it."""

    def __init__(self, folder: str) -> None:
        text = files.read_bytes(os.path.join(folder, "messages.json"))
        file = json_format.Parse(text, descriptor_pb2.FileDescriptorProto())
        self._pool = descriptor_pool.DescriptorPool()
        self._pool.AddSerializedFile(file.SerializeToString())

    def __getitem__(self, name: str) -> Any:
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(f"decaf.{name}"))

    def make(self, name: str, values: Tree) -> Any:
        return json_format.ParseDict(values, self[name]())


class _Codec(ProtoCodec):
    def encode(self, message: Any, message_type: Any) -> bytes:
        return message if isinstance(message, bytes) else bytes(message.SerializeToString())


class Service:
    """`methods` has, by path, the request's name, the reply's, and a coroutine or async generator.

    That gets the request, and gives the reply as a dictionary or already encoded.
    """

    def __init__(
        self, messages: Messages, methods: Mapping[str, tuple[str, str, Callable[..., Any]]]
    ) -> None:
        self._messages, self._methods = messages, methods

    def __mapping__(self) -> dict[str, Handler]:
        return {path: self._handler(*method) for path, method in self._methods.items()}

    def _handler(self, request: str, reply: str, function: Callable[..., Any]) -> Handler:
        streams = inspect.isasyncgenfunction(function)

        async def handle(stream: Stream[Any, Any]) -> None:
            async def send(values: Tree | bytes) -> None:
                message = (
                    values if isinstance(values, bytes) else self._messages.make(reply, values)
                )
                await stream.send_message(message)

            answer = function(await stream.recv_message())
            try:
                if streams:
                    async for values in answer:
                        await send(values)
                else:
                    await send(await answer)
            except DecafError as error:
                raise GRPCError(Status.FAILED_PRECONDITION, str(error)) from None

        cardinality = Cardinality.UNARY_STREAM if streams else Cardinality.UNARY_UNARY
        return Handler(handle, cardinality, self._messages[request], self._messages[reply])

    async def serve(self, socket: str) -> Server:
        server = Server([self], codec=_Codec())
        await server.start(path=socket)
        return server


async def call(socket: str, path: str, request: Any, reply_type: Any, timeout: float = 10) -> Any:
    with contextlib.closing(Channel(path=socket)) as channel:
        return await UnaryUnaryMethod(channel, path, type(request), reply_type)(
            request, timeout=timeout
        )
