import random
from datetime import UTC, datetime

import numpy as np
import pytest

MARCH_1 = 1772323200
TWO_PM = MARCH_1 + 14 * 3600


def log(*times):
    return "user\titem\ttime\n" + "".join(f"u\ta\t{time}\n" for time in times)


def test_spellings_of_one_moment(read):
    spellings = [
        *(TWO_PM * 1000**power for power in range(4)),
        *("2026-03-01 14:00", "2026-03-01T14:00:00.000Z", "2026-03-01 14:00:00 UTC"),
        *("2026-03-01T19:30:00+05:30", "2026-03-01 09:00:00 -0500", "2026-03-01T16:00+02:00"),
        *("2026-03-01 15:00:00 Europe/Berlin", "2026/03/01 14:00", "2026-03-01 2:00 PM"),
        *("1 Mar 2026 14:00", "March 1, 2026 2:00 PM"),
    ]
    assert read(log(*spellings)).interactions.time.tolist() == [TWO_PM] * len(spellings)


@pytest.mark.parametrize(
    "spelling",
    [
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d.%m.%y %H:%M:%S",
        "%m-%d-%Y %H:%M:%S",
        "%Y%m%d%H%M%S",
    ],
)
def test_any_times_survive_being_written(spelling, read):
    times = random.Random(0).sample(range(10**9, 2 * 10**9), 300)
    written = [datetime.fromtimestamp(time, UTC).strftime(spelling) for time in times]
    assert read(log(*written)).interactions.time.tolist() == times


def test_the_whole_column_settles_the_order(read):
    assert read(log(*["01/03/2026"] * 500, "13/03/2026")).interactions.time[0] == MARCH_1
    assert read(log(*["3/1/26"] * 500, "3/13/26")).interactions.time[0] == MARCH_1


def test_an_open_order_needs_the_flag(read, refusal):
    text = log("01/03/2026", "02/03/2026")
    assert "'01/03/2026' may be day-first or month-first; add --date-order" in refusal(read, text)
    assert read(text, date_order="day-first").interactions.time[0] == MARCH_1
    assert read(text, date_order="month-first").interactions.time[0] == MARCH_1 - 57 * 86400


@pytest.mark.parametrize("bad", ["03/14/2026", "31/02/2026", "soon", "infinity", "1e30", "26-3-1"])
def test_a_bad_time_is_placed(bad, read, refusal):
    message = refusal(read, log("13/03/2026", "14/03/2026", bad))
    assert f"line 4, column 'time': '{bad}' is not a time" in message


def test_spreadsheet_day_numbers_are_not_taken_for_1970(read, refusal):
    assert "may be a spreadsheet's day number" in refusal(read, log(46082.5, 46083))


def test_an_empty_time_is_unknown(read):
    np.testing.assert_equal(read(log("", 1.5)).interactions.time, [np.nan, 1.5])
