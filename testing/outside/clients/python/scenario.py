"""grpcio logs in, watches and holds a lease through the death of the leader, to which it is connected."""

import time
from collections.abc import Callable, Iterator

import grpc
from calls import MEMBERS, PATIENCE, Calls, kv, lease
from google.protobuf.message import Message

TTL = 6
PUT, DELETE = 0, 1


def expect_refusal(call: Callable[[], object], code: grpc.StatusCode, words: str = "") -> None:
    try:
        raise AssertionError(f"not refused: {call()}")
    except grpc.RpcError as refusal:
        assert refusal.code() == code and words in refusal.details(), refusal


def expect_event(events: Iterator[Message], kind: int, key: bytes) -> int:
    event = next(events)
    assert (event.type, event.kv.key) == (kind, key), event
    return event.kv.mod_revision


def renewals(lease_id: int, seconds: int) -> Iterator[Message]:
    for _ in range(seconds):
        yield lease.LeaseKeepAliveRequest(ID=lease_id)
        time.sleep(1)


def create(calls: Calls, key: bytes) -> None:
    """A call to the dead member may fail, and this one can be repeated without a second event."""
    request = kv.TxnRequest(compare=[{"key": key, "version": 0}], success=[{"request_put": {"key": key}}])
    for _ in range(PATIENCE):
        try:
            calls.unary("KV/Txn", request, kv.TxnResponse, timeout=2)
            return
        except grpc.RpcError as failure:
            assert failure.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED), failure
            time.sleep(0.2)
    raise AssertionError("no member takes a write")


# The authority is set so that only channels.py depends on what a list of addresses makes of it.
calls = Calls(grpc.insecure_channel("ipv4:" + ",".join(MEMBERS), [("grpc.default_authority", "etcd")]))
expect_refusal(lambda: calls.log_in("wrong"), grpc.StatusCode.INVALID_ARGUMENT, "authentication failed")
calls.log_in("secret")
expect_refusal(lambda: calls.get(b"other"), grpc.StatusCode.PERMISSION_DENIED, "permission denied")

held = calls.unary("Lease/LeaseGrant", lease.LeaseGrantRequest(TTL=TTL), lease.LeaseGrantResponse).ID
events = calls.events(b"app/", calls.put(b"app/held", b"1", held).header.revision)
seen = expect_event(events, PUT, b"app/held")

print("kill the leader", flush=True)
input()
expect_refusal(lambda: next(events), grpc.StatusCode.UNAVAILABLE)
create(calls, b"app/after")
events = calls.events(b"app/", seen + 1)
expect_event(events, PUT, b"app/after")

answers = calls.stream("Lease/LeaseKeepAlive", renewals(held, 2 * TTL), lease.LeaseKeepAliveResponse)
assert [answer.TTL for answer in answers] == [TTL] * 2 * TTL
assert calls.get(b"app/held").kvs[0].lease == held
expect_event(events, DELETE, b"app/held")
