"""A put, a get and a watch over one of the channels that only gRPC's C core makes in this way."""

import os
import sys

import grpc
from calls import MEMBERS, Calls

CHANNELS = {
    # The :authority of these two is no host and port.
    "list": lambda: grpc.insecure_channel("ipv4:" + ",".join(MEMBERS)),
    "socket": lambda: grpc.insecure_channel(os.environ["SOCKET"]),
    "gzip": lambda: grpc.insecure_channel(MEMBERS[0], compression=grpc.Compression.Gzip),
}

calls = Calls(CHANNELS[sys.argv[1]]())
# A message that would not shrink is sent as it is.
key, value = b"key" * 100, b"value" * 10_000
revision = calls.put(key, value).header.revision
assert calls.get(key).kvs[0].value == value
assert next(calls.events(key, revision)).kv.value == value
