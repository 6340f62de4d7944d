"""The core at work in the test's own process, with no Slack: real SQL, Redis, RQ, sidecar and model SDK."""

import contextlib
import json
import time
import uuid
from types import SimpleNamespace

import pytest
import redis
import sqlalchemy as sa

from sayso.config import load_settings
from sayso.models.providers import connect
from sayso.runs.core import Core
from sayso.runs.scripts.client import Sidecar
from sayso.runs.starting import Task, start_run
from sayso.service import Service
from sayso.service.cards import Click, Counted
from sayso.store.states import ProposalState
from sayso.store.tables import Call, Card, Event, Notice, Person, Proposal, Run, UserGroup, events
from sayso.tools.registry import Registry, as_tool
from sayso.worker.process import Worker
from sayso_testing.databases import create_tables, speed_up
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.waiting import until

on_both_databases = pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)
on_both_empty_databases = pytest.mark.parametrize(
    "database_url", ["sqlite", "empty postgresql"], indirect=True
)

# Example people. The playground's default workspace has the same ids.
ADMIN, ANN, BOB, CAT, DAN = "U0ADMIN", "U0ANN", "U0BOB", "U0CAT", "U0DAN"
PEOPLE = {
    **dict.fromkeys([ADMIN, ANN, BOB, CAT, DAN], "member"),
    "U0GUEST": "guest",
    "U0GONE": "deactivated",
    "U0OUTSIDE": "external",
    "U0OTHERBOT": "bot",
}
APPROVALS = '[approvals]\napprovers = ["U0ANN", "U0BOB"]\nchannel = "C0APPROVALS"\n'


def script(code):
    return Calls(("run_script", {"code": code}))


class Team:
    """Cat asks, and Ann or Bob approves, unless a test says otherwise."""

    def __init__(self, folder, database_url, redis_url, sandbox_url, model):
        self.folder, self.model, self.sandbox_url = folder, model, sandbox_url
        self.environ = {"DATABASE_URL": database_url, "REDIS_URL": redis_url, **model.environ}
        self.core = self.worker = None
        self._tools = ()
        self._running = contextlib.ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def configure(self, toml="", *, top="", provider="openai-compatible", model=""):
        """`toml` is any sections, `top` any top-level keys, and `model` any more keys for [model].

        With no `provider`, there is no [model].
        """
        sections = toml if "[approvals]" in toml else f"{toml}\n{APPROVALS}"
        chosen = self.model.config(provider) if provider else ""
        text = f'admins = ["{ADMIN}"]\n{top}\n{chosen}\n{model}\n{sections}'
        (self.folder / "sayso.toml").write_text(text)
        first = self.core is None
        self.core = Core.open(load_settings(self.folder / "sayso.toml", self.environ))
        self._running.callback(self.core.db.close)
        speed_up(self.db)
        if first:
            create_tables(self.db)
            for id, standing in PEOPLE.items():
                self.set_person(id, standing)
            self.set_group("S0FINANCE", [ANN, BOB])

    def start(self, toml="", *, tools=None, reload=True, **options):
        """Start a worker, or restart it with this configuration. `tools` are @tool functions.

        With `reload`, the policy goes into force whatever `sayso check` would say of it.
        """
        self.stop()
        self.configure(toml, **options)
        self._tools = self._tools if tools is None else tools
        settings = self.core.settings
        registry = Registry.of(map(as_tool, self._tools)) if self._tools else Registry.load(settings)
        self._running.callback(registry.close)
        sidecar = self.sandbox_url and Sidecar(self.sandbox_url)
        if reload:
            self.core.publish_policy("worker")
        self.worker = self._running.enter_context(Worker(self.core, registry, connect(settings), sidecar))
        self._running.callback(self._hurry_worker)

    def _hurry_worker(self):
        """An idle worker takes up to a second to notice that it is stopping, unless its wait is cut short."""
        self.worker.capacity.stopping.set()
        with contextlib.suppress(redis.RedisError), self.core.wakeups.connect() as client:
            for waiting in client.client_list():
                client.client_unblock(waiting["id"])

    def stop(self):
        self._running.close()

    @property
    def db(self):
        return self.core.db

    @property
    def service(self):
        return Service(self.core)

    def set_person(self, id, standing):
        with self.db.write() as tx:
            tx.upsert(Person(id=id, name=id[2:].title(), standing=standing, refreshed_at=time.time()))

    def set_group(self, id, members):
        with self.db.write() as tx:
            tx.upsert(UserGroup(id=id, members=members, refreshed_at=time.time()))

    def ask(self, *turns, user=CAT, text="Do the task", **task):
        """Start a run. With `turns`, the model plays them and then says "Done."."""
        if turns:
            self.model.brain = playing(*turns, Say("Done."))
        task = {"key": uuid.uuid4().hex, "origin": "command", "channel": "C0SUPPORT"} | task
        return RunHandle(self, start_run(self.core, Task(requester=user, text=text, **task)).run_id)

    def click(self, card, user=ANN, *, approve=True, **options):
        """Returns what was counted, or the refusal."""
        return self.service.cards.decide(Click(card.ticket, user, approve, **options))

    def approve(self, card, user=ANN, **options):
        """Fails unless all of the click counts. So do `decline` and `edit`."""
        counted = self.click(card, user, **options)
        assert isinstance(counted, Counted), counted
        assert not counted.missed

    def decline(self, card, user=ANN, reason=""):
        self.approve(card, user, approve=False, reason=reason)

    def try_edit(self, item, user=CAT, **changes):
        return self.service.cards.edit(item.proposal.id, user, json.dumps(item.arguments | changes))

    def edit(self, item, user=CAT, **changes):
        refused = self.try_edit(item, user, **changes)
        assert not refused, refused

    def card(self, card):
        """The card as it stands now."""
        return self.service.cards.view(card.card.id)


class RunHandle:
    def __init__(self, team, id):
        self.team, self.id = team, id

    @property
    def row(self):
        with self.team.db.read() as tx:
            return tx.get(Run, self.id)

    def ended(self):
        until(lambda: self.row.ended_at, "the run to end")
        return self.team.service.runs.view(self.id)

    def parked(self):
        until(
            lambda: (row := self.row).state == "waiting" and not row.lease and not row.wake_at,
            "the run to park",
        )

    @property
    def at_rest(self):
        """Whether it has ended, or waits for people and its worker has nothing left to do.

        Until then the worker may still add to a card, or replace a call on it.
        """
        if self._waits() and self.team.worker:
            for lease in self.team.worker.capacity.leases(self.id):
                self._let_it_look_again(lease)
        return self._waits() or bool(self.row.ended_at)

    def _waits(self):
        return (row := self.row).state == "waiting" and not row.wake_at

    def _let_it_look_again(self, lease):
        """A live script looks at its card on a timer, and may then act on an edit. Have it look now."""

        def heard():
            held = lease in self.team.worker.capacity.leases(self.id)
            return not (held and lease.bell.is_set() and self._waits())

        for _ in range(2):  # It hears the second ring only when it has finished the first look.
            lease.bell.set()
            until(heard, "the worker to look at the run, or to park it")

    def _card_ids(self):
        with self.team.db.read() as tx:
            found = tx.where(Card, run_id=self.id)
        return [card.id for card in sorted(found, key=lambda card: card.created_at)]

    def cards(self):
        return [*map(self.team.service.cards.view, self._card_ids())]

    def waiting_card(self):
        """A card that can be decided, if there is one and the run is at rest."""
        if not self.at_rest:
            return None
        # Views are costly and this is polled, so it views only cards with an open proposal.
        with self.team.db.read() as tx:
            live = {each.card_id for each in tx.where(Proposal, run_id=self.id, state=ProposalState.OPEN)}
        views = (self.team.service.cards.view(id) for id in self._card_ids() if id in live)
        return next((card for card in views if card.waiting), None)

    def card(self):
        """Wait for a card that can be decided."""

        def waiting():
            assert not self.row.ended_at, f"The run ended with no card to decide: {self.calls()}"
            return self.waiting_card()

        return until(waiting, "a card")

    def calls(self, *, rehearsal=False):
        """In order, each with its `envelope` and the arguments that it `ran_with`."""
        with self.team.db.read() as tx:
            rows = sorted(
                tx.where(Call, run_id=self.id, rehearsal=rehearsal),
                key=lambda call: (call.requested_at, call.position),
            )
            return [
                SimpleNamespace(
                    **call.columns(),
                    envelope=tx.payload(self.id, call.result),
                    ran_with=tx.payload(self.id, call.executed_arguments),
                )
                for call in rows
            ]

    def outcomes(self):
        """Once the run has ended, of every call but `run_script`."""
        self.ended()
        return [call.outcome for call in self.calls() if call.tool != "run_script"]

    def printed(self):
        """Once the run has ended, what its last script printed."""
        self.ended()
        scripts = [call for call in self.calls() if call.tool == "run_script" and not call.script_id]
        envelope = scripts[-1].envelope
        assert envelope["ok"], envelope["error"]["message"]
        return envelope["result"]

    def notices(self):
        with self.team.db.read() as tx:
            return tx.where(Notice, run_id=self.id)

    def events(self, kind="%"):
        wanted = sa.select(events).where(events.c.chain == self.id, events.c.kind.like(kind))
        with self.team.db.read() as tx:
            return tx.select(Event, wanted.order_by(events.c.seq))
