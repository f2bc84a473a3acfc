"""The one gRPC layer: messages from .proto files, served and called over Unix sockets."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.const import Cardinality, Handler, Status
from grpclib.encoding.proto import ProtoCodec
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError
from grpclib.server import Server, Stream

from decaf_model.base import files
from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree

ERRORS = (OSError, GRPCError, ProtocolError, StreamTerminatedError)


class Messages:
    """The message classes of a folder's messages.proto, by name.

    Hosts have no protoc, so they are made from its descriptor, messages.json.
    """

    def __init__(self, folder: str) -> None:
        text = files.read_bytes(os.path.join(folder, "messages.json"))
        file = json_format.Parse(text, descriptor_pb2.FileDescriptorProto())
        self._pool = descriptor_pool.DescriptorPool()
        self._pool.AddSerializedFile(file.SerializeToString())

    def __getitem__(self, name: str) -> Any:
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(f"decaf.{name}"))

    def make(self, name: str, values: Tree) -> Any:
        """Build the named message from a dictionary of its fields."""
        return json_format.ParseDict(values, self[name]())


class _Codec(ProtoCodec):
    """Lets a message through that is already encoded."""

    def encode(self, message: Any, message_type: Any) -> bytes:
        return message if isinstance(message, bytes) else bytes(message.SerializeToString())


class RpcMethod(NamedTuple):
    """The names of a method's two messages, and its coroutine or async generator.

    That gets the request, and returns or yields replies, as dictionaries or already encoded.
    """

    request: str
    reply: str
    function: Callable[..., Any]


class RpcService:
    """Serves methods, which are given by their paths."""

    def __init__(self, messages: Messages, methods: Mapping[str, RpcMethod]) -> None:
        self._messages = messages
        self._methods = methods

    def __mapping__(self) -> dict[str, Handler]:
        """Return the handlers by path. grpclib's server calls this."""
        return {path: self._handler(method) for path, method in self._methods.items()}

    def _handler(self, method: RpcMethod) -> Handler:
        is_streaming = inspect.isasyncgenfunction(method.function)

        async def send(stream: Stream[Any, Any], reply: Tree | bytes) -> None:
            if isinstance(reply, bytes):
                await stream.send_message(reply)
            else:
                await stream.send_message(self._messages.make(method.reply, reply))

        async def handle(stream: Stream[Any, Any]) -> None:
            request = await stream.recv_message()
            try:
                if is_streaming:
                    async for reply in method.function(request):
                        await send(stream, reply)
                else:
                    await send(stream, await method.function(request))
            except DecafError as error:
                raise GRPCError(Status.FAILED_PRECONDITION, str(error)) from None

        cardinality = Cardinality.UNARY_STREAM if is_streaming else Cardinality.UNARY_UNARY
        request_type = self._messages[method.request]
        reply_type = self._messages[method.reply]
        return Handler(handle, cardinality, request_type, reply_type)

    async def serve(self, socket: str) -> Server:
        """Start listening on a Unix socket, and return the server."""
        server = Server([self], codec=_Codec())
        await server.start(path=socket)
        return server


async def call(socket: str, path: str, request: Any, reply_type: Any, timeout: float = 10) -> Any:
    """Call one unary method over a Unix socket, and return its reply."""
    with contextlib.closing(Channel(path=socket)) as channel:
        method = UnaryUnaryMethod(channel, path, type(request), reply_type)
        return await method(request, timeout=timeout)
