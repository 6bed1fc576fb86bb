"""The two framings on the runtime's socket, without I/O: bytes in, whole messages out, and the reverse.

The socket carries frames, which make up one byte stream for each channel. Each stream carries ttrpc messages, whose
edges have nothing to do with the frames'. Every limit on what is buffered is here.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum

_FRAME_HEADER = struct.Struct(">II")  # channel, length
_MESSAGE_HEADER = struct.Struct(">IIBx")  # length, call id, kind, flags

MAX_MESSAGE = 4 << 20
MAX_FRAME_RECEIVED = MAX_MESSAGE + _MESSAGE_HEADER.size
MAX_FRAME_SENT = 4096  # the runtime hangs up on a longer one
MAX_MESSAGE_SENT = 250 * MAX_FRAME_SENT  # and when more than 256 frames are waiting


class ProtocolError(Exception):
    """The connection cannot go on. The text never quotes what was received."""


class Channel(IntEnum):
    PLUGIN = 1  # the runtime calls us
    RUNTIME = 2  # we call the runtime


# Each side only ever answers on one channel and asks on the other. 1 is a request, 2 a response.
_KIND_RECEIVED = {Channel.PLUGIN: 1, Channel.RUNTIME: 2}
_KIND_SENT = {Channel.PLUGIN: 2, Channel.RUNTIME: 1}


@dataclass(frozen=True)
class Message:
    channel: Channel
    call_id: int
    body: bytes = field(repr=False)  # may hold a container's environment


def encode(message: Message) -> bytes:
    stream = _MESSAGE_HEADER.pack(len(message.body), message.call_id, _KIND_SENT[message.channel]) + message.body
    pieces = (stream[start : start + MAX_FRAME_SENT] for start in range(0, len(stream), MAX_FRAME_SENT))
    return b"".join(_FRAME_HEADER.pack(message.channel, len(piece)) + piece for piece in pieces)


class Decoder:
    """Holds at most one unfinished message for each channel, and one unfinished frame header."""

    def __init__(self) -> None:
        self._header = b""
        self._channel = 0
        self._left_in_frame = 0
        self._streams: dict[int, bytearray] = {channel: bytearray() for channel in Channel}

    def feed(self, data: bytes) -> list[Message]:
        """The messages that `data` completes. After a ProtocolError the decoder is of no further use."""
        messages: list[Message] = []
        rest = memoryview(data)
        while rest:
            if self._left_in_frame:
                piece, rest = rest[: self._left_in_frame], rest[self._left_in_frame :]
                self._left_in_frame -= len(piece)
                if self._channel in self._streams:
                    self._streams[self._channel] += piece
                    messages += self._whole_messages(Channel(self._channel))
            else:
                rest = self._read_header(rest)
        return messages

    def _read_header(self, data: memoryview) -> memoryview:
        missing = _FRAME_HEADER.size - len(self._header)
        self._header += data[:missing]
        if len(self._header) == _FRAME_HEADER.size:
            self._channel, self._left_in_frame = _FRAME_HEADER.unpack(self._header)
            self._header = b""
            if self._left_in_frame > MAX_FRAME_RECEIVED:
                raise ProtocolError(f"a frame is longer than {MAX_FRAME_RECEIVED} bytes")
        return data[missing:]

    def _whole_messages(self, channel: Channel) -> Iterator[Message]:
        stream = self._streams[channel]
        while len(stream) >= _MESSAGE_HEADER.size:
            length, call_id, kind = _MESSAGE_HEADER.unpack_from(stream)
            if length > MAX_MESSAGE:
                raise ProtocolError(f"a message is longer than {MAX_MESSAGE} bytes")
            if kind != _KIND_RECEIVED[channel]:
                raise ProtocolError(f"a message on channel {channel} is of the wrong kind")
            end = _MESSAGE_HEADER.size + length
            if len(stream) < end:
                return
            yield Message(channel, call_id, bytes(stream[_MESSAGE_HEADER.size : end]))
            del stream[:end]
