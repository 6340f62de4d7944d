"""What lasts from one simulated run to the next: the database, the clock, the files and the tools."""

import contextlib
import itertools
import time
from collections import Counter
from dataclasses import replace
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from sayso import Context, PreviewChanged, ToolError, TryAgain, tool
from sayso.config import load_settings
from sayso.policy.in_force import PolicyInForce
from sayso.runs.core import Core
from sayso.store.database import Database
from sayso.tools.credentials import scrubber_for
from sayso.tools.registry import Registry, as_tool
from sayso_testing.databases import create_tables, speed_up
from sayso_testing.playbooks import playbook
from sayso_testing.simulation.record import Delivery
from sayso_testing.team import ADMIN

TYPO = 13
"""The amount for which a refund's dry run fails."""
BUSY_FOR = 3
PLAYBOOKS = ("chase", "tidy")

_MODEL = '[model]\nprovider = "anthropic"\nname = "never-asked"\n'


class Installation:
    """It has no Redis: the driver finds a woken run in SQL, as the sweeper does."""

    def __init__(self, folder):
        self.db = Database(f"sqlite:///{folder}/sayso.db", audit_key="an example key, long enough to be one")
        speed_up(self.db)
        create_tables(self.db)
        self.now = float(int(time.time()))
        """Put this in the place of `time.time`."""
        self.balance = 0
        """What dry runs report."""
        self.risky = False
        self.payee = "DE0"
        """These two are what a look at the account finds."""
        self.fate = "ok"
        """Of the next write: "ok", "fails" with nothing changed, or "breaks" after its change.

        A "stale" one finds that its dry run no longer holds, if it has one. A "busy" one raises TryAgain.
        """
        self.received = []
        self.reached = Counter()
        """How often each situation of interest has come up, in all runs."""
        self._folder = folder
        self._refs = itertools.count()
        self._settings = {}
        self._registries = {}

    def process(self, policy):
        """A process that has just started, with this policy in its file."""
        if policy not in self._settings:
            declared = "".join(playbook(self._folder, "pass", name=name) for name in PLAYBOOKS)
            text = f'admins = ["{ADMIN}"]\n{_MODEL}{declared}{policy.toml()}'
            (file := self._folder / "sayso.toml").write_text(text)
            self._settings[policy] = load_settings(file, {})
        settings = replace(self._settings[policy], read_at=self.now)
        return Core(settings, self.db, PolicyInForce(settings.config), None, scrubber_for(settings))

    def change_the_payee(self):
        self.payee = f"DE{next(self._refs) + 1}"

    def registry(self, idempotent, cascade):
        """The tools of one release."""
        if (idempotent, cascade) not in self._registries:
            self._registries[idempotent, cascade] = Registry.of(
                map(as_tool, self._tools(idempotent, cascade))
            )
        return self._registries[idempotent, cascade]

    def _tools(self, idempotent, cascade_by_default):
        class Options(BaseModel):
            cascade: bool = cascade_by_default

        made_up = Annotated[str, Field(default_factory=lambda: f"ref-{next(self._refs)}")]

        def dry_run(line: int, amount: int, options: Options):
            if amount == TYPO:
                raise ToolError("No such amount.")
            return f"Takes {amount} from {self.balance}"

        def write(ctx, name, said, options, **arguments):
            fate, self.fate = self.fate, "ok"
            if fate == "stale":
                self.balance += 1
            arguments["options"] = options.model_dump()
            made = f"id-{next(self._refs)}"
            self.received.append(
                Delivery(
                    tool=name,
                    arguments=arguments,
                    dry_run=said,
                    risky=self.risky,
                    payee=self.payee,
                    key=ctx.idempotency_key,
                    idempotent=idempotent,
                    changed_something=fate not in ("fails", "stale", "busy"),
                    made=made,
                    at=self.now,
                )
            )
            if fate == "busy":
                raise TryAgain(BUSY_FOR)
            if fate == "stale" and said:
                raise PreviewChanged("The balance has changed.")
            if fate != "ok":
                raise ToolError("Nothing was changed.") if fate != "breaks" else ConnectionError("Cut off.")
            return {"id": made}

        @tool(scope="write", idempotent=idempotent, preview=dry_run)
        def refund(ctx: Context, line: int, amount: int, options: Options, note: str):
            """A write with a dry run."""
            return write(
                ctx, "refund", dry_run(line, amount, options), options, line=line, amount=amount, note=note
            )

        @tool(scope="write", idempotent=idempotent)
        def send(ctx: Context, line: int, amount: int, options: Options, note: str, ref: made_up):
            """A write with a default that is different every time."""
            return write(ctx, "send", None, options, line=line, amount=amount, note=note, ref=ref)

        @tool(scope="read")
        def account():
            """A read, for a fact."""
            return {"risky": self.risky, "payee": self.payee}

        return refund, send, account


@pytest.fixture
def installation(tmp_path, monkeypatch):
    installation = Installation(tmp_path)
    monkeypatch.setattr(time, "time", lambda: installation.now)
    with contextlib.closing(installation.db):
        yield installation
