"""What lasts from one simulated run to the next: the database, the clock, the files and the tools."""

import contextlib
import itertools
import time
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace
from typing import Annotated

import pytest
import redis
from pydantic import BaseModel, Field

from sayso import Context, PreviewChanged, ToolError, TryAgain, tool
from sayso.config import load_settings
from sayso.gate import execute
from sayso.policy.in_force import PolicyInForce
from sayso.runs.core import Core
from sayso.runs.runtime import Runtime
from sayso.store.database import Database
from sayso.store.rates import Rates
from sayso.tools.credentials import scrubber_for
from sayso.tools.oauth.personal import PersonalAccounts
from sayso.tools.oauth.services import personal_services
from sayso.tools.registry import Registry, as_tool
from sayso_testing import sign_in_server
from sayso_testing.accounts_desk import Desk
from sayso_testing.databases import create_tables, speed_up
from sayso_testing.playbooks import playbook
from sayso_testing.simulation.record import Delivery
from sayso_testing.team import ADMIN

TYPO = 13
"""The amount for which a refund's dry run fails."""
BUSY_FOR = 3
PLAYBOOKS = ("chase", "tidy")
TRIGGER_SECRET = "example-secret-of-the-trigger"

_MODEL = '[model]\nprovider = "anthropic"\nname = "never-asked"\n'


class Killed(BaseException):
    """The process has died, so nothing in it may handle this."""


class Installation:
    """Nothing is queued in Redis: the driver finds a woken run in SQL, as the sweeper does."""

    def __init__(self, folder):
        url = f"sqlite:///{folder}/sayso.db"
        self.db = Database(url, audit_key="an example key, long enough to be one")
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
        self.desk = Desk()
        """The tools of errands."""
        self.desk_writes = []
        """The tool and the arguments of each write that the desk has made."""
        self.redis = self.sign_in_server = None
        """Only a policy with a rate needs the first, and only a personal job the second."""
        self.personal_accounts = None
        self.closing = contextlib.ExitStack()
        self._environ = {"DATABASE_URL": url, "TRIGGER_SECRET": TRIGGER_SECRET, **sign_in_server.ENVIRON}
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
            self._settings[policy] = load_settings(file, self._environ)
        settings = replace(self._settings[policy], read_at=self.now)
        return Core(settings, self.db, PolicyInForce(settings.config), None, scrubber_for(settings))

    def worker(self, policy, *, idempotent, cascade, personal):
        """A worker that has just started. Its waits move the clock."""
        core = self.process(policy)
        if (release := (idempotent, cascade, personal)) not in self._registries:
            accounts = self._accounts(core.settings) if personal else None
            refund, *others = map(as_tool, self._tools(idempotent, cascade, accounts))
            tools = [accounts.needed_by(refund) if accounts else refund, *others]
            self._registries[release] = Registry.of([*tools, *map(self._noting, self.desk.tools)])
        threads = SimpleNamespace(
            stopping=SimpleNamespace(is_set=lambda: False, wait=lambda _: self._pass(1)),
            crowded=False,
            should_give_way=lambda _: False,
            standing_by=contextlib.nullcontext,
        )
        rates = self.redis and Rates(self.redis)

        def take(*rate):
            self._pass(0.001)  # A clock that stood on the very end of a wait would never get past it.
            return rates.take(*rate)

        return Runtime(core, self._registries[release], None, None, threads, SimpleNamespace(take=take))

    @contextlib.contextmanager
    def dying_at(self, boundary):
        """Kill the code inside at the nth boundary, if any. There is one before and one after each commit.

        Two have names: as it comes to `run` a tool, and to `record_all` that the tool has done.
        """
        life, write, passed = SimpleNamespace(ended=False), self.db.write, itertools.count(1)

        def die(*_):
            life.ended = True
            raise Killed

        def trip():
            if life.ended or next(passed) == boundary:
                die()

        @contextlib.contextmanager
        def write_unless_dead():
            trip()
            with write() as tx:
                yield tx
            trip()

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(self.db, "write", write_unless_dead)
            if isinstance(boundary, str):
                patch.setattr(execute, boundary, die)
            try:
                yield life
            except* Killed:  # The OAuth client wraps it in a group.
                pass

    def change_the_payee(self):
        self.payee = f"DE{next(self._refs) + 1}"

    def _pass(self, seconds):
        self.now += seconds

    def _accounts(self, settings):
        if not self.personal_accounts:
            service = personal_services(settings.config)[self.sign_in_server.service]
            self.personal_accounts = PersonalAccounts(service, settings)
            self.closing.callback(self.personal_accounts.close)
        return self.personal_accounts

    def _noting(self, function):
        plain = as_tool(function)

        def invoke(arguments, context):
            result = plain.invoke(arguments, context)
            self.desk_writes.append((plain.spec.name, arguments))
            return result

        return replace(plain, invoke=invoke) if plain.spec.scope == "write" else plain

    def _tools(self, idempotent, cascade_by_default, accounts):
        class Options(BaseModel):
            cascade: bool = cascade_by_default

        made_up = Annotated[str, Field(default_factory=lambda: f"ref-{next(self._refs)}")]

        def dry_run(line: int, amount: int, options: Options):
            if amount == TYPO:
                raise ToolError("No such amount.")
            return f"Takes {amount} from {self.balance}"

        def account_of(user):
            """As an HTTP tool does, it tries once more if its token is turned away."""
            known, token = self.sign_in_server.accounts, accounts.token(user)
            return known.get(token) or known[accounts.token(user, rejected=token)]

        def write(ctx, name, said, options, **arguments):
            account = account_of(ctx.requester) if accounts and name == "refund" else None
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
                    account=account,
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
    with contextlib.closing(installation.db), installation.closing:
        yield installation


@pytest.fixture
def full_installation(installation, redis_server):
    """With the servers that a rate and a personal sign-in need."""
    with (
        redis.Redis.from_url(redis_server.url) as installation.redis,
        sign_in_server.SignInServer.running() as installation.sign_in_server,
    ):
        yield installation
