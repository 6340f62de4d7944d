"""An admin who keeps freezing writes and changing the rules."""

import time
from collections import Counter

import sqlalchemy as sa

from sayso.store.tables import calls
from sayso_testing.processes import Process
from sayso_testing.team import ADMIN
from sayso_testing.waiting import until

RUNS_BETWEEN_FREEZES, FREEZE_SECONDS = 20, 2
RUNS_BETWEEN_RELOADS = 20
LENIENT = '[[rules]]\ntools = ["note"]\naction = "allow"\n'
STRICT = '[[rules]]\ntools = ["note"]\naction = "approve"\n'


class Admin:
    def __init__(self, team):
        self._team, self._on_call = team, team.service.on_call
        self.figures, self.broken = Counter(), []
        self.strict_spells = []
        """Each from when `sayso reload` had made `note` need approval, until the file was changed back."""

    def keep_freezing(self, chance, pace):
        for _ in pace.every(RUNS_BETWEEN_FREEZES, chance):
            assert not self._on_call.freeze("*", ADMIN)
            begun = self._attempts()
            pace.calm.wait(FREEZE_SECONDS)
            if more := self._attempts() - begun:
                self.broken.append(f"{len(more)} writes began during a freeze")
            held = self._on_call.freeze_state().frozen_runs
            self.figures.update({"freezes": 1, "runs held by a freeze": held})
            self._on_call.thaw(ADMIN)

    def keep_reloading(self, chance, pace):
        turns = pace.every(RUNS_BETWEEN_RELOADS, chance)
        for _ in turns:
            self._reload(LENIENT, STRICT)
            acknowledged = time.time()
            next(turns, None)
            self.strict_spells.append((acknowledged, time.time()))
            self._reload(STRICT, LENIENT)

    def _reload(self, old, new):
        file = self._team.folder / "sayso.toml"
        draft = file.with_suffix(".new")
        draft.write_text(file.read_text().replace(old, new))
        draft.replace(file)  # In one step, since a process may be starting.
        with Process("reload", self._team.folder, self._team.environ) as command:
            until(lambda: not command.alive, "`sayso reload` to end")
            assert command.exitcode == 0, command.log.read_text()
        self.figures["reloads"] += 1

    def _attempts(self):
        """Each is committed before its tool is called. One that meets a 429 is taken back."""
        writes = sa.select(calls.c.id, calls.c.executed_at, calls.c.attempts).where(calls.c.scope == "write")
        with self._team.db.read() as tx:
            return {(id, began, number) for id, began, made in tx.execute(writes) for number in range(made)}
