"""The runtime's end of an NRI connection. It shares no code and no .proto file with the plugin that it judges."""

import contextlib
import queue
import socket
import threading
import time
from collections import defaultdict

PLUGIN, RUNTIME = "nri.pkg.api.v1alpha1.Plugin", "nri.pkg.api.v1alpha1.Runtime"
READ_BUFFER, QUEUED_FRAMES = 4096, 256


class Dropped(Exception):
    """The connection is gone, and the runtime carries on without the plugin."""


def varint(number):
    number &= (1 << 64) - 1
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes([*out, number])


def pack(fields):
    """Protobuf from {number: value}. A dict is a message, a list is repeated, and None is left out."""
    out = []
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                out += [varint(number << 3), varint(value)]
            elif value is not None:
                body = pack(value) if isinstance(value, dict) else value.encode() if isinstance(value, str) else value
                out += [varint(number << 3 | 2), varint(len(body)), body]
    return b"".join(out)


def unpack(data):
    """{number: [signed integers, or bytes]}"""
    fields, at = defaultdict(list), 0

    def number():
        nonlocal at
        value = shift = 0
        while True:
            byte, at = data[at], at + 1
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value - (1 << 64) if value >> 63 else value

    while at < len(data):
        key, value = number(), number()
        assert key & 7 in (0, 2), "NRI has only varints and lengths"
        if key & 7:
            value, at = data[at : at + value], at + value
        fields[key >> 3].append(value)
    return fields


def dig(data, *path, default=b""):
    """The value at a path of field numbers."""
    for number in path:
        if not (values := unpack(data)[number]):
            return default
        data = values[-1]
    return data


def big_endian(*numbers):
    return b"".join(number.to_bytes(4, "big") for number in numbers)


class Link:
    """One accepted connection. A broken rule is added to `violations`, and ends it as the runtime would."""

    def __init__(self, connection, violations, frame_size=READ_BUFFER):
        self.registrations = queue.SimpleQueue()  # (stream id, payload), or None once closed
        self.closed = threading.Event()
        self.seconds = None  # from the last request's first byte to its reply's last
        self._connection = connection
        self._violations = violations
        self._frame_size = frame_size
        self._replies = queue.SimpleQueue()
        self._stream = -1
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def close(self):
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
        self._reader.join()
        self._connection.close()

    def violated(self, rule):
        self._violations.append(rule)
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
        return Dropped(rule)

    def write(self, data):
        try:
            self._connection.sendall(data)
        except OSError as error:
            raise Dropped from error

    def send(self, channel, stream, kind, body):
        data = big_endian(len(body), stream) + bytes([kind, 0]) + body
        pieces = [data[at : at + self._frame_size] for at in range(0, len(data), self._frame_size)]
        self.write(b"".join(big_endian(channel, len(piece)) + piece for piece in pieces))

    def call(self, method, payload, seconds, service=PLUGIN):
        """The status code, its message, and the payload."""
        if self.closed.is_set():
            raise Dropped
        self._stream += 2
        body = pack({1: service, 2: method, 3: payload, 4: int(seconds * 1e9)})
        began = time.perf_counter()
        self.send(1, self._stream, 1, body)
        try:
            reply = self._replies.get(timeout=max(seconds, 0))
        except queue.Empty:
            raise self.violated(f"{method} was not answered in time") from None
        if reply is None:
            raise Dropped
        stream, body, arrived = reply
        if stream != self._stream:
            raise self.violated(f"{method} was answered on the wrong stream")
        self.seconds = arrived - began
        return dig(body, 1, 1, default=0), dig(body, 1, 2).decode(), dig(body, 2)

    def _read(self):
        buffers, frames = {1: bytearray(), 2: bytearray()}, 0
        with contextlib.suppress(OSError, Dropped), self._connection.makefile("rb") as file:
            while len(header := file.read(8)) == 8:
                channel, length = int.from_bytes(header[:4], "big"), int.from_bytes(header[4:], "big")
                frames += 1
                if channel not in buffers or length > READ_BUFFER or frames > QUEUED_FRAMES:
                    raise self.violated(f"frame {frames} of a message has {length} bytes on connection {channel}")
                buffer = buffers[channel]
                buffer += file.read(length)
                while len(buffer) >= (end := 10 + int.from_bytes(buffer[:4], "big")):
                    self._received(channel, bytes(buffer[:end]))
                    del buffer[:end]
                    frames = 0
        self.closed.set()
        self._replies.put(None)
        self.registrations.put(None)

    def _received(self, channel, message):
        stream, kind, flags, body = int.from_bytes(message[4:8], "big"), message[8], message[9], message[10:]
        if (channel, kind, flags) == (1, 2, 0):
            self._replies.put((stream, body, time.perf_counter()))
        elif (channel, kind, flags, stream) == (2, 1, 0, 1) and dig(body, 2) == b"RegisterPlugin":
            if dig(body, 1).decode() != RUNTIME:
                raise self.violated("RegisterPlugin was sent to the wrong service")
            self.registrations.put((stream, dig(body, 3)))
        else:
            raise self.violated(f"an unsolicited message on connection {channel}, which can deadlock the runtime")
