"""A schedule's slots, and what sayso.toml may say of playbooks and schedules."""

from datetime import datetime
from itertools import islice

import pytest

from sayso.config import ConfigError, parse_config
from sayso.config.cron import Cron


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("expression", "after", "slots"),
    [
        # In New York, 02:00 to 03:00 is skipped on 8 March, and 01:00 to 02:00 is repeated on 1 November.
        ("30 2 * * *", "2026-03-07T12:00-05", ["03-08T03:00-04", "03-09T02:30-04"]),
        ("0,30 2,3 * * *", "2026-03-07T12:00-05", ["03-08T03:00-04", "03-08T03:30-04"]),
        ("30 1 * * *", "2026-10-31T12:00-04", ["11-01T01:30-04", "11-02T01:30-05"]),
        ("30 1 * * *", "2026-11-01T01:15-05", ["11-02T01:30-05"]),
        ("30 * * * *", "2026-11-01T01:00-04", ["11-01T01:30-04", "11-01T01:30-05", "11-01T02:30-05"]),
        ("0 9 * * 1", "2026-10-26T09:00-04", ["11-02T09:00-05"]),
    ],
)
def test_each_slot_comes_once_when_the_clocks_change(expression, after, slots):
    found = Cron(expression, "America/New_York").slots_after(at(after))
    assert list(islice(found, len(slots))) == [at(f"2026-{slot}") for slot in slots]


@pytest.mark.parametrize(
    ("expression", "since", "latest"),
    [
        ("* * * * *", "2000-01-01T00:00Z", "2026-06-10T12:00Z"),
        ("0 9 * * 1", "2026-01-01T00:00Z", "2026-06-08T09:00Z"),
        ("0 0 29 2 *", "2000-01-01T00:00Z", "2024-02-29T00:00Z"),
        ("0 9 * * 1", "2026-06-08T09:00Z", None),
    ],
)
def test_the_latest_slot_is_found_however_long_ago_the_schedule_began(expression, since, latest):
    assert Cron(expression, "UTC").latest_slot(at(since), at("2026-06-10T12:00Z")) == (latest and at(latest))


SOUND = """
[approvals]
approvers = ["requester"]
[playbooks.chase]
script = "chase.py"
description = "Chase."
users = ["U0ANN"]
limits = { script_calls = 500 }
[schedules.monday]
cron = "0 9 * * 1"
time_zone = "Europe/Berlin"
playbook = "chase"
user = "U0CAT"
channel = "C0OPS"
"""


@pytest.mark.parametrize(
    ("sound", "mistaken", "says"),
    [
        ("0 9 * * 1", "@daily", "cron: write minute, hour, day, month and weekday"),
        ("0 9 * * 1", "* * * * * *", "cron: write minute, hour, day, month and weekday"),
        ("0 9 * * 1", "0 9 30 2 *", "cron: bad day-of-month"),
        ("Europe/Berlin", "Berlin", "'Berlin' is not a time zone"),
        ('playbook = "chase"', 'playbook = "case"', r"there is no \[playbooks.case\]"),
        ('playbook = "chase"', "", "give either playbook or task"),
        ('playbook = "chase"', 'task = "Go"\ninputs = { a = 1 }', "inputs go with a playbook"),
        ("U0CAT", "S0FINANCE", "the one person that it runs as"),
        ("U0ANN", "finance", "playbooks.chase.users: unknown person or group"),
        ("chase.py", "gone.py", "playbooks.chase.script: .*gone.py cannot be read"),
        ('"chase.py"', '{ path = "a", text = "b" }', "write the path of a file"),
        ("script_calls", "user_runs", "and not user_runs"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, sound, mistaken, says):
    (tmp_path / "chase.py").write_text("print(1)")
    assert parse_config(SOUND, directory=tmp_path).playbooks["chase"].script.text == "print(1)"
    with pytest.raises(ConfigError, match=says):
        parse_config(SOUND.replace(sound, mistaken), directory=tmp_path)
