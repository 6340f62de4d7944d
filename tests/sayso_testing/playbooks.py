"""Declaring playbooks and schedules in a team's folder, and starting them."""

import time
import uuid

import sqlalchemy as sa

from sayso.service.runs import Started, Task
from sayso.store.tables import Timing, runs
from sayso_testing.team import CAT, RunHandle


def playbook(folder, source, more="", *, name="chase"):
    """Writes the script, and returns its section."""
    (folder / f"{name}.py").write_text(source)
    return f'[playbooks.{name}]\nscript = "{name}.py"\ndescription = "Chase the owners."\n{more}\n'


def schedule(cron, starts='playbook = "chase"', *, zone="UTC", user=CAT):
    where = f'user = "{user}"\nchannel = "C0SUPPORT"'
    return f'[schedules.regular]\ncron = "{cron}"\ntime_zone = "{zone}"\n{starts}\n{where}\n'


def yearly_schedule_just_missed(team, ago=600, **options):
    """Its section, and a function that makes it as old as if it had been there before that slot."""
    slot = time.gmtime(time.time() - ago)
    cron = f"{slot.tm_min} {slot.tm_hour} {slot.tm_mday} {slot.tm_mon} *"

    def backdate():
        with team.db.write() as tx:
            tx.upsert(Timing(id="regular", cron=cron, time_zone="UTC", since=time.time() - 86400))

    return schedule(cron, **options), backdate


def try_do(team, name="chase", *, user=CAT, **given):
    return team.service.playbooks.start(Task(uuid.uuid4().hex, user, "", "command", "C0SUPPORT"), name, given)


def do(team, name="chase", **given):
    started = try_do(team, name, **given)
    assert isinstance(started, Started), started
    return RunHandle(team, started.run_id)


def scheduled_runs(team):
    with team.db.read() as tx:
        ids = tx.execute(sa.select(runs.c.id).where(runs.c.schedule.is_not(None)).order_by(runs.c.slot))
        return [RunHandle(team, id) for id in ids.scalars()]
