"""etcd's methods on a bare grpcio channel. The messages are quorate's: it is gRPC's C core that judges here."""

import os
from collections.abc import Iterator

import grpc
from google.protobuf.message import Message

PATIENCE = 30
MEMBERS = os.environ["MEMBERS"].split(",")

auth, kv, lease, watch = (grpc.protos(f"{name}.proto") for name in ("auth", "kv", "lease", "watch"))


class Calls:
    def __init__(self, channel: grpc.Channel) -> None:
        self.channel = channel
        self.metadata: list[tuple[str, str]] = []

    def unary(self, method: str, request: Message, answer: type[Message], timeout: float = PATIENCE) -> Message:
        call = self.channel.unary_unary(f"/etcdserverpb.{method}", serialize, answer.FromString)
        return call(request, metadata=self.metadata, timeout=timeout)

    def stream(self, method: str, requests: Iterator[Message], answer: type[Message]) -> Iterator[Message]:
        call = self.channel.stream_stream(f"/etcdserverpb.{method}", serialize, answer.FromString)
        return call(requests, metadata=self.metadata, timeout=2 * PATIENCE)

    def log_in(self, password: str) -> None:
        request = auth.AuthenticateRequest(name="app", password=password)
        self.metadata = [("token", self.unary("Auth/Authenticate", request, auth.AuthenticateResponse).token)]

    def put(self, key: bytes, value: bytes, lease_id: int = 0) -> Message:
        return self.unary("KV/Put", kv.PutRequest(key=key, value=value, lease=lease_id), kv.PutResponse)

    def get(self, key: bytes) -> Message:
        return self.unary("KV/Range", kv.RangeRequest(key=key), kv.RangeResponse)

    def events(self, prefix: bytes, revision: int) -> Iterator[Message]:
        end = prefix[:-1] + bytes([prefix[-1] + 1])
        request = watch.WatchRequest(create_request={"key": prefix, "range_end": end, "start_revision": revision})
        for response in self.stream("Watch/Watch", iter([request]), watch.WatchResponse):
            assert not response.canceled, response
            yield from response.events


def serialize(message: Message) -> bytes:
    return message.SerializeToString()
