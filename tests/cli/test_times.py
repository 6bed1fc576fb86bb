from datetime import UTC, datetime

import pytest

from numaward.cli.times import spelt, time_range
from numaward.model.errors import InputError

NOW = datetime(2026, 12, 29, 3, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [
        ("1h", "30m", ["29 02:00", "29 02:30"]),
        ("23:50", "0:10", ["28 23:50", "29 00:10"]),
        ("02:50", "03:10", ["29 02:50", "29 03:10"]),
        ("2026-12-28", "04:00", ["28 00:00", "28 04:00"]),
        ("2026-12-29T02:00:00+01:00", "2026-12-29 02:00", ["29 01:00", "29 02:00"]),
    ],
)
def test_spans_dates_and_times_of_day(since, until, expected):
    assert [spelt(each)[8:16] for each in time_range(since, until, NOW)] == expected


@pytest.mark.parametrize(
    ("since", "until", "cause"),
    [
        *((each, None, "no span or time") for each in ("", "0s", "25:00", "2026-02-30", "9999-12-31T23:59-05:00")),
        ("2027-01-01", None, "yet to come"),
        ("30m", "1h", "before --since"),
    ],
)
def test_bad_times_are_refused(since, until, cause):
    with pytest.raises(InputError, match=cause):
        time_range(since, until, NOW)
