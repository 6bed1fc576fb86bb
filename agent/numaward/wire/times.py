"""Seconds to and from protobuf's Duration."""

from __future__ import annotations

from google.protobuf.duration_pb2 import Duration


def duration(seconds: float) -> Duration:
    """Raises ValueError."""
    message = Duration()
    try:
        message.FromNanoseconds(round(seconds * 1e9))
    except (ValueError, OverflowError):
        raise ValueError(f"a span of {seconds:g} seconds is out of range") from None
    return message


def seconds_of(message: Duration) -> float:
    return message.ToNanoseconds() / 1e9
