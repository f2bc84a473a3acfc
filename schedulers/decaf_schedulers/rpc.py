"""The one gRPC layer: messages from a small table, served and called over Unix sockets."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.const import Cardinality, Handler, Status
from grpclib.encoding.proto import ProtoCodec
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError
from grpclib.server import Server, Stream

from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree

_Field = descriptor_pb2.FieldDescriptorProto
TROUBLE = (OSError, GRPCError, ProtocolError, StreamTerminatedError)


class Messages:
    """`table` has each message's fields: `NUMBER NAME TYPE` between commas.

    A type may end in [] for a list, or in {} for a map from strings. Only numbers and types go on
    the wire, so the names are Decaf's own.
    """

    def __init__(self, **table: str) -> None:
        file = descriptor_pb2.FileDescriptorProto(name="table", package="decaf", syntax="proto2")
        for name, fields in {"Empty": "", **table}.items():
            message = file.message_type.add(name=name)
            for number, field, kind in map(str.split, filter(None, fields.split(","))):
                if kind.endswith("{}"):
                    entry = message.nested_type.add(name=f"{field.title().replace('_', '')}Entry")
                    entry.options.map_entry = True
                    _add_field(entry, 1, "key", "string")
                    _add_field(entry, 2, "value", kind[:-2])
                    _add_field(message, int(number), field, f"{name}.{entry.name}[]")
                else:
                    _add_field(message, int(number), field, kind)
        self._pool = descriptor_pool.DescriptorPool()
        self._pool.AddSerializedFile(file.SerializeToString())

    def __getitem__(self, name: str) -> Any:
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(f"decaf.{name}"))

    def make(self, name: str, values: Tree) -> Any:
        return json_format.ParseDict(values, self[name]())


def _add_field(message: Any, number: int, name: str, kind: str) -> None:
    label = _Field.LABEL_REPEATED if kind.endswith("[]") else _Field.LABEL_OPTIONAL
    field, kind = message.field.add(name=name, number=number, label=label), kind.removesuffix("[]")
    if kind.islower():
        field.type = getattr(_Field, f"TYPE_{kind.upper()}")
    else:
        field.type, field.type_name = _Field.TYPE_MESSAGE, f".decaf.{kind}"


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
