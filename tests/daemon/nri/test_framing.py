import random
import tracemalloc

import pytest

from numaward.daemon.nri.framing import (
    MAX_FRAME_RECEIVED,
    MAX_MESSAGE,
    Channel,
    Decoder,
    Message,
    ProtocolError,
    encode,
)
from tests.support.nri_wire import big_endian

READ = 1 << 16


def frame(channel, payload):
    return big_endian(channel, len(payload)) + payload


def ttrpc(call_id, kind, body):
    return big_endian(len(body), call_id) + bytes([kind, 0]) + body


def cut(data, chance, longest):
    pieces = []
    while data:
        size = chance.randint(1, longest)
        pieces.append(data[:size])
        data = data[size:]
    return pieces


@pytest.mark.parametrize(("size", "lengths"), [(0, [10]), (4086, [4096]), (4087, [4096, 1]), (9000, [4096, 4096, 818])])
def test_no_frame_is_longer_than_the_runtimes_buffer(size, lengths):
    body = random.Random(size).randbytes(size)
    stream, expected = ttrpc(7, 2, body), b""
    for length in lengths:
        expected, stream = expected + frame(1, stream[:length]), stream[length:]
    assert encode(Message(Channel.PLUGIN, 7, body)) == expected


@pytest.mark.parametrize("seed", range(20))
def test_messages_survive_any_cutting_and_interleaving(seed):
    chance = random.Random(seed)
    sent = {
        channel: [Message(channel, call, chance.randbytes(chance.choice([0, 1, 90, 5000]))) for call in (1, 3, 5, 7)]
        for channel in Channel
    }
    waiting = {
        channel: cut(b"".join(ttrpc(m.call_id, channel, m.body) for m in messages), chance, chance.choice([9, 6000]))
        for channel, messages in sent.items()
    }
    waiting[9] = [b"for a channel that nobody opened", b""]
    turns = [channel for channel, pieces in waiting.items() for _ in pieces]
    chance.shuffle(turns)
    data = b"".join(frame(channel, waiting[channel].pop(0)) for channel in turns)
    decoder = Decoder()
    received = [message for piece in cut(data, chance, chance.choice([11, 9000])) for message in decoder.feed(piece)]
    assert {channel: [m for m in received if m.channel is channel] for channel in Channel} == sent


def test_the_longest_message_fits_one_frame():
    (message,) = Decoder().feed(frame(1, ttrpc(1, 1, bytes(MAX_MESSAGE))))
    assert len(message.body) == MAX_MESSAGE


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (big_endian(1, MAX_FRAME_RECEIVED + 1), "a frame is longer"),
        (frame(1, big_endian(MAX_MESSAGE + 1, 1) + b"\1\0"), "a message is longer"),
        (frame(1, ttrpc(1, 2, b"")), "wrong kind"),
        (frame(2, ttrpc(1, 1, b"")), "wrong kind"),
        (frame(1, ttrpc(1, 3, b"")), "wrong kind"),
    ],
)
def test_a_bad_header_is_refused_before_its_body_comes(data, cause):
    with pytest.raises(ProtocolError, match=cause):
        Decoder().feed(data)


def test_damaged_streams_raise_only_protocol_errors():
    chance = random.Random(1)
    whole = b"".join(frame(channel, ttrpc(1, channel, b"body")) for channel in (1, 2, 1, 1))
    outcomes = set()
    for _ in range(2000):
        data = bytearray(whole)
        for _ in range(chance.randint(1, 4)):
            data[chance.randrange(len(data))] = chance.choice([0, 1, 2, chance.randrange(256)])
        try:
            outcomes.add(len(Decoder().feed(bytes(data))))
        except ProtocolError:
            outcomes.add("refused")
    assert outcomes >= {0, 1, 2, 3, 4, "refused"}


def test_memory_does_not_grow_with_what_has_passed():
    chance, decoder = random.Random(2), Decoder()
    noise = chance.randbytes(MAX_MESSAGE)
    frames = [memoryview(frame(channel, ttrpc(1, 1, noise))) for channel in (1, 77)]
    tracemalloc.start()
    try:
        count = sum(len(decoder.feed(f[at : at + READ])) for f in frames * 6 for at in range(0, len(f), READ))
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count == 6
    assert held < MAX_MESSAGE / 4
    assert peak < 4 * MAX_MESSAGE
