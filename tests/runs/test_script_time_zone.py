"""A script's local time is the installation's, and stays as it was when the script began."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy as sa

from sayso.store.tables import Script, scripts
from sayso_testing.playbooks import do, playbook
from sayso_testing.team import script

CLOCKS = """
import json, time
from datetime import date, datetime
now = datetime.now()
july = datetime.strptime("2030-07-01 12", "%Y-%m-%d %H").astimezone()
print(json.dumps([str(each) for each in (date.today(), now, datetime.utcnow(), july)] + [now.timestamp()]))
"""
MAILS_ITS_OFFSET = """
import time
call("send_email", {"to": time.strftime("%z")})
print(time.strftime("%z"))
"""
PARK_AT_ONCE = '[limits]\nwarm_wait = "1ms"\n'


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago", "Europe/Berlin"])
def test_a_playbooks_day_and_time_are_the_installations(team, office, zone):
    team.start(playbook(team.folder, CLOCKS), top=f'time_zone = "{zone}"', tools=office.tools)
    today, now, utcnow, july, seconds = json.loads((run := do(team)).printed())
    with team.db.read() as tx:
        began = datetime.fromtimestamp(tx.first(Script, run_id=run.id).started_at, ZoneInfo(zone))
    assert today == str(began.date())
    for moment in (
        datetime.fromisoformat(now).replace(tzinfo=began.tzinfo),
        datetime.fromisoformat(utcnow).replace(tzinfo=UTC),
        datetime.fromtimestamp(seconds, UTC),
    ):
        assert abs(moment - began) < timedelta(seconds=1)
    assert july == str(datetime(2030, 7, 1, 12, tzinfo=began.tzinfo))


def test_a_waiting_script_keeps_its_zone_when_the_installations_changes(team, office):
    team.start(PARK_AT_ONCE, top='time_zone = "Asia/Tokyo"', tools=office.tools)
    (run := team.ask(script(MAILS_ITS_OFFSET))).parked()
    team.start(PARK_AT_ONCE, top='time_zone = "Asia/Kolkata"')
    team.approve(run.card())
    assert run.printed().strip() == "+0900"


def test_a_script_that_began_before_zones_were_stored_replays_in_utc(team, office):
    team.start(PARK_AT_ONCE, tools=office.tools)
    (run := team.ask(script(MAILS_ITS_OFFSET))).parked()
    with team.db.write() as tx:
        tx.execute(sa.update(scripts).values(time_zone=None))
    team.start(PARK_AT_ONCE, top='time_zone = "Asia/Tokyo"')
    team.approve(run.card())
    assert run.printed().strip() == "+0000"


def test_a_zone_that_changes_by_a_list_of_dates_has_the_offset_of_the_scripts_start(team, office):
    team.start(PARK_AT_ONCE, top='time_zone = "Africa/Casablanca"', tools=office.tools)
    code = 'import time\ncall("send_email", {"to": "ada"})\nprint(time.strftime("%z"))'
    (run := team.ask(script(code))).parked()
    in_ramadan = datetime(2025, 3, 15, tzinfo=UTC)
    with team.db.write() as tx:
        tx.execute(sa.update(scripts).values(started_at=in_ramadan.timestamp()))
    team.approve(run.card())
    assert run.printed().strip() == "+0000"
