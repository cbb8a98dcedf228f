"""The inside of a worker process: call the functions that the parent sends, one at a time."""

import importlib
import pickle
import socket
import sys
from typing import Any

_channel: Any = None


def send(channel: Any, message: object) -> None:
    """Write one message: its length, then its pickle."""
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    channel.sendall(len(body).to_bytes(8))
    channel.sendall(body)


def receive(channel: Any) -> Any:
    return pickle.loads(_read(channel, int.from_bytes(_read(channel, 8))))


def _read(channel: Any, size: int) -> bytearray:
    body = bytearray(size)
    rest = memoryview(body)
    while rest:
        count = channel.recv_into(rest)
        if not count:
            raise EOFError
        rest = rest[count:]
    return body


def tick(amount: int) -> None:
    """Tell the parent that this much more of the work is done."""
    send(_channel, ("tick", amount))


def main() -> None:
    global _channel
    _channel = socket.socket(fileno=int(sys.argv[1]))
    _channel.set_inheritable(False)
    module = importlib.import_module(sys.argv[2])
    while True:
        send(_channel, _call(module, *receive(_channel)))


def _call(module: Any, function: str, arguments: tuple[Any, ...]) -> tuple[str, Any]:
    try:
        return "result", getattr(module, function)(*arguments)
    except Exception as error:
        return "error", (type(error).__name__, str(error))
