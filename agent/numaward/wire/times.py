"""Seconds and Unix times, to protobuf and back."""

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp


def duration(seconds: float) -> Duration:
    """The span as a Duration. Raises ValueError if none can hold it."""
    message = Duration()
    try:
        message.FromNanoseconds(round(seconds * 1e9))
    except (ValueError, OverflowError):
        raise ValueError(f"a span of {seconds:g} seconds is out of range") from None
    return message


def seconds_of(message: Duration) -> float:
    return message.ToNanoseconds() / 1e9


def timestamp(unix_time: float) -> Timestamp:
    seconds, millis = divmod(round(unix_time * 1000), 1000)
    return Timestamp(seconds=seconds, nanos=millis * 1_000_000)


def unix_time_of(message: Timestamp) -> float:
    return message.ToMilliseconds() / 1e3
