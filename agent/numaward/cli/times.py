"""The times that `--since` and `--until` take."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta

from numaward.cli.options import seconds
from numaward.model.errors import InputError

_TIME_OF_DAY = re.compile(r"[0-9]{1,2}:[0-9]{2}.*")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ].+)?")


def time_range(since: str | None, until: str | None, now: float) -> tuple[float, float]:
    """The range's two Unix times, infinite where none is given. Raises InputError.

    Each is a span before `now`, a date, or a time of day, in UTC unless it has an offset. A time of day is the latest
    such time. If both are, `until` is the first one after `since`, so a range may cross midnight or reach past now.
    """
    start = -math.inf if since is None else _moment(since, "--since", now)
    both_of_day = all(each and _TIME_OF_DAY.fullmatch(each.strip()) for each in (since, until))
    end = math.inf if until is None else _moment(until, "--until", start + 86399 if both_of_day else now)
    if start > now:
        raise InputError(f"--since: {spelt(start)} is yet to come, as it is now {spelt(now)}; give an earlier time")
    if start > end:
        raise InputError(f"--until: {spelt(end)} is before --since, {spelt(start)}; give a later time")
    return start, end


def spelt(unix_time: float) -> str:
    return f"{datetime.fromtimestamp(unix_time, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _moment(text: str, flag: str, now: float) -> float:
    written = text.strip().upper().removesuffix(" UTC")
    with suppress(ValueError, OverflowError, InputError):
        if _DATE.fullmatch(written):
            date = datetime.fromisoformat(written)
            return max(0, date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC).timestamp())
        if _TIME_OF_DAY.fullmatch(written):
            of_day = time.fromisoformat(written if written[2] == ":" else f"0{written}")
            present = datetime.fromtimestamp(now, of_day.tzinfo or UTC)
            today = datetime.combine(present, of_day, present.tzinfo)
            return max(0, (today if today <= present else today - timedelta(days=1)).timestamp())
        return max(0, now - seconds(text, flag))
    raise InputError(f'{flag}: "{text}" is no span or time; write it like 30m, 02:00 or "2026-12-29 02:00", in UTC')
