"""Putting past calls through `assess` under another configuration. It only reads the database."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import Any

import sqlalchemy as sa

from sayso.audit.search import query
from sayso.audit.search.filters import Filter
from sayso.audit.secrets import mask_of
from sayso.base.outcomes import Code
from sayso.config import Config
from sayso.gate import handles
from sayso.gate.evidence.lookups import as_if_looked_up
from sayso.policy import catalogue
from sayso.policy.accounts import NoAccount
from sayso.policy.assess import REMEMBERED, Allow, Ask, History, Refuse, Verdict
from sayso.policy.cases import Asker, Case, Identity
from sayso.policy.evidence import Origin
from sayso.policy.history import is_remembered, is_repeat, judge
from sayso.policy.origins.trail import Trails
from sayso.policy.people import People
from sayso.policy.rules import Policy
from sayso.policy.tokens import TokenHistory
from sayso.schemas.arguments import InvalidArguments, validate
from sayso.store.database import Database
from sayso.store.states import RunKind, Standing
from sayso.store.tables import Person, Proposal, Run, Spend, UserGroup, calls, runs
from sayso.tools.definition import ToolSpec
from sayso.tools.own import OWN_TOOLS, SCHEDULE_TASK, TOKEN_TOOLS
from sayso.what_if.past_calls import (
    PastCall,
    closed_at,
    evidence_of,
    groups_of,
    listed_with,
    past_calls,
    stored,
)
from sayso.what_if.rulings import UNKNOWN, Ruling, unknown_group
from sayso.what_if.scratch import Scratch


class Caveat(Enum):
    """Why a call was left out, or what had to be assumed of it."""

    BEFORE_THE_RULES = auto()
    ERASED = auto()
    NO_FACTS = auto()
    UNKNOWN_GROUP = auto()
    NOT_MADE = auto()
    EDITED = auto()
    FIRST_RELEASE = auto()
    TOOL_MISSING = auto()
    SCHEMA_CHANGED = auto()
    DEACTIVATED = auto()
    JUDGED_AGAIN = auto()
    """Set only on a difference, and left out of the counts."""


@dataclass(frozen=True)
class Difference:
    call_id: str
    run_id: str
    requester: str
    """Their name."""
    at: float
    tool: str
    arguments: dict[str, Any]
    was: Ruling
    would_be: Ruling
    caveats: list[Caveat]


class Replay:
    """`judged` and `caveats` count the calls that the filter picks, once `differences` has ended."""

    def __init__(self, db: Database, config: Config, tools: Iterable[ToolSpec] = ()) -> None:
        """`tools` are the configuration's. Other tools keep their recorded scope. Raises ConfigError."""
        self.judged = 0
        self.caveats: Counter[Caveat] = Counter()
        self._db = db
        self._policy = Policy(config)
        self._groups_of = cache(partial(groups_of, db))
        self._trails = Trails(most=32)
        self._budgeted = [rule for rule in self._policy.rules if rule.settings.budget]
        self._tools = {tool.name: tool for tool in (*OWN_TOOLS.values(), SCHEDULE_TASK, *TOKEN_TOOLS, *tools)}
        with db.read() as tx:
            self._published = catalogue.published(tx)
            self._persons = {each.id: each for each in tx.where(Person)}
            self._user_groups = {each.id: each for each in tx.where(UserGroup)}

    def differences(
        self, wanted: Filter | None = None, progress: Callable[[int], object] = lambda read: None
    ) -> Iterator[Difference]:
        """In the order in which the calls were judged. Calls outside the filter still use up budgets."""
        self._filtered = wanted not in (None, Filter())
        with closing(Scratch()) as self._scratch:
            needed = self._pick(wanted) if wanted and self._filtered else sa.true()
            for read, past in enumerate(past_calls(self._db, needed), 1):
                progress(read)
                now = past.row.requested_at
                if not (past.was_listed and self._scratch.is_marked("judged", past.row.id)):
                    yield from self._judge(past, now, Counter())
                if past.row.plan:
                    yield from self._judge_list(past, now)
                if past.row.outcome == Code.OUTCOME_UNKNOWN:
                    self._scratch.mark("doubted", past.run.id, past.row.tool)

    def _pick(self, wanted: Filter) -> sa.ColumnElement[bool]:
        """Mark the filter's calls. Returns a condition for all the calls that can bear on them."""
        span: list[float] = []
        for record in query.matching(self._db, wanted):
            self._scratch.mark("wanted", record["call_id"])
            at = datetime.fromisoformat(record["requested_at"]).timestamp()
            span = [min([at, *span]), max([at, *span])]
        if not span:
            return sa.false()
        under_way = runs.c.ended_at.is_(None) | (runs.c.ended_at >= span[0])
        with self._db.read() as tx:
            start = tx.execute(sa.select(sa.func.min(runs.c.created_at)).where(under_way)).scalar()
            names = tx.execute(sa.select(calls.c.tool).distinct()).scalars().all()
        globs = [glob for rule in self._budgeted for glob in rule.settings.tools]
        spending = calls.c.tool.in_([name for name in names if any(fnmatchcase(name, g) for g in globs)])
        since = calls.c.requested_at >= min(start or span[0], span[0])
        return (since | spending) & (calls.c.requested_at <= span[1] + 1)  # A record's time is rounded down.

    def _judge_list(self, asking: PastCall, now: float) -> Iterator[Difference]:
        """A listed call is judged when it is listed, as if the calls before it had succeeded."""
        if not (listed := listed_with(self._db, asking)):
            return
        row, supposed = asking.row, Counter[str]()
        later = calls.c.run_id == row.run_id, calls.c.batch == row.batch, calls.c.position > row.position
        for past in past_calls(self._db, *later):
            if listed.pop(past.row.lineage, None):
                self._scratch.mark("judged", past.row.id)
                yield from self._judge(past, now, supposed)
            elif self._budgeted and (case := self._case_of(past, now)[0]):
                verdict = self._assess(case, now, supposed)
                if isinstance(verdict, Allow) and verdict.charge:
                    supposed.update({verdict.charge.account: verdict.charge.amount})
            if not listed:
                return
        # The rest have not been made. Each still took its share of a budget while it waited.
        if self._is_wanted(asking):
            self.caveats[Caveat.NOT_MADE] += len(listed)
        for proposal in listed.values() if self._budgeted and not asking.run.erased_at else ():
            verdict = self._assess(self._case_shown(asking.run, proposal, now), now, supposed)
            if isinstance(verdict, Ask) and (charge := verdict.charge):
                self._scratch.spend(charge.account, charge.amount, now, closed_at(proposal))

    def _judge(self, past: PastCall, now: float, supposed: Counter[str]) -> Iterator[Difference]:
        row, run = past.row, past.run
        wanted = self._is_wanted(past)
        was, (case, caveats) = past.ruling, self._case_of(past, now)
        if not was or not case:
            self._spend_as_recorded(past, now)
            self.caveats.update(caveats if wanted else ())
            return
        case = as_if_looked_up(case, self._tools)
        verdict = self._assess(case, now, supposed, past)
        ruling = Ruling.of(case, verdict)
        group = ruling.is_refusal and unknown_group(case, verdict, self._people(run.requester))
        if group or ruling.verdict == UNKNOWN:
            self._spend_as_recorded(past, now)
            self.caveats[Caveat.UNKNOWN_GROUP if group else Caveat.NO_FACTS] += wanted
            return
        if not isinstance(verdict, Refuse):
            self._follow(past, case, verdict, now, as_it_was=ruling.verdict == was.verdict)
        if wanted:
            self.judged += 1
            caveats += self._assumed(past)
            self.caveats.update(caveats)
            if differing := self._if_different(past, was, ruling):
                name = self._people(run.requester).name(run.requester)
                if past.was_judged_again(self._db):
                    caveats.append(Caveat.JUDGED_AGAIN)
                with self._db.read() as tx:
                    arguments = mask_of(tx, run.id).over(case.arguments)
                yield Difference(row.id, run.id, name, now, row.tool, arguments, *differing, caveats)

    def _is_wanted(self, past: PastCall) -> bool:
        return not self._filtered or self._scratch.is_marked("wanted", past.row.id)

    def _if_different(self, past: PastCall, was: Ruling, ruling: Ruling) -> tuple[Ruling, Ruling] | None:
        """Approvers are compared by id, and shown by id where the same names now mean other people."""
        if not (was.requirement and ruling.requirement):
            return (was, ruling) if ruling.differs_from(was) else None
        groups, then = self._policy.config.groups, self._groups_of(past.row.policy)
        by_id = was.with_members(groups if then is None else then), ruling.with_members(groups)
        if not by_id[1].differs_from(by_id[0]):
            return None
        return (was, ruling) if ruling.differs_from(was) else by_id

    def _follow(
        self, past: PastCall, case: Case, verdict: Allow | Ask, now: float, *, as_it_was: bool
    ) -> None:
        """Note what the call means for later ones. Under another verdict, it is taken to run at once."""
        scratch, run = self._scratch, past.run
        if isinstance(verdict, Ask) and not verdict.for_origins and (past.versions or not as_it_was):
            scratch.add(f"approvals {run.id}", 1)
        counts = past.row.outcome in REMEMBERED if as_it_was else not past.failed
        if counts and is_remembered(case, verdict):
            scratch.mark("made", run.id, case.call.fingerprint)
            scratch.add(f"writes {run.id}", int(case.tool.scope == "write"))
            scratch.mark("made", run.id, case.call.fingerprint, self._writes_so_far(run))
        edit = past.edit if as_it_was and self._budgeted else None
        # Assessed before the first version spends, so that the call does not count against itself.
        edited = edit and self._assess(self._case_shown(run, edit, now), now, Counter())
        if charge := verdict.charge:
            window = charge.budget.seconds
            end = past.reserved_until(window) if as_it_was or past.failed else now + window
            scratch.spend(charge.account, charge.amount, now, edit.created_at if edit else end)
        if edit and isinstance(edited, Allow | Ask) and (charge := edited.charge):
            scratch.spend(
                charge.account, charge.amount, edit.created_at, past.reserved_until(charge.budget.seconds)
            )

    def _spend_as_recorded(self, past: PastCall, now: float) -> None:
        """A call that cannot be judged keeps what it really took, if that budget still exists."""
        if not self._budgeted or not past.row.valid:
            return
        with self._db.read() as tx:
            spends = tx.where(Spend, holder=past.row.lineage or past.row.id)
        for spend in spends:
            for rule in self._budgeted:
                if (budget := rule.settings.budget) and spend.account.startswith(f"{rule.account}/"):
                    self._scratch.spend(spend.account, spend.amount, now, past.reserved_until(budget.seconds))

    def _assess(
        self, case: Case, now: float, supposed: Counter[str], past: PastCall | None = None
    ) -> Verdict:
        """As the gate would, with the scratch file for a ledger. Without `past`, only budgets count."""

        def ending(fingerprint: str) -> Code | None:
            if not past:
                return None
            refused = past.refusal == Code.DUPLICATE_CALL and not past.is_of_a_token
            made = partial(self._scratch.is_marked, "made", past.run.id, fingerprint)
            # Listed calls are judged ahead of their turn, so trust the gate where it let a write through.
            just_made = past.refusal and made(self._writes_so_far(past.run))
            between = case.tool.scope == "write" and not just_made
            repeat = made() and is_repeat(past.run.kind, Code.OK, write_between=between)
            return Code.OK if refused or repeat else None

        history, people = self._history(past) if past else History(), self._people(case.asker.requester)
        spent = partial(self._scratch.spent, now=now)
        return judge(case, people, history, spent=spent, ending=ending, supposed=supposed)

    def _writes_so_far(self, run: Run) -> str:
        return str(self._scratch.total(f"writes {run.id}"))

    def _history(self, past: PastCall) -> History:
        config, run, token = self._policy.config, past.run, TokenHistory()
        if past.is_of_a_token:  # What the token did in its other runs is inferred from how this call ended.
            approvals = config.limits.token_approvals if past.refusal == Code.APPROVAL_LIMIT else 0
            token = TokenHistory(declined=past.refusal == Code.DUPLICATE_CALL, approvals=approvals)
        playbook = config.playbooks.get(run.caller or "") if run.kind == RunKind.PLAYBOOK else None
        return History(
            doubted=self._scratch.is_marked("doubted", run.id, past.row.tool),
            approvals=int(self._scratch.total(f"approvals {run.id}")),
            own_limits=playbook.limits.model_dump(exclude_unset=True) if playbook else run.limits,
            token=token,
        )

    def _people(self, requester: str) -> People:
        """People as they are today, except that a deactivated requester is taken for a member."""

        def person(id: str) -> Person | None:
            found = self._persons.get(id)
            if found and id == requester and found.standing == Standing.DEACTIVATED:
                return Person.model_validate(found, update={"standing": Standing.MEMBER})
            return found

        def emails(email: str) -> list[Person]:
            return [each for each in self._persons.values() if each.email == email]

        return People(self._policy.config, person, self._user_groups.get, emails).assuming_members()

    def _assumed(self, past: PastCall) -> Iterator[Caveat]:
        person = self._persons.get(past.run.requester)
        if person and person.standing == Standing.DEACTIVATED:
            yield Caveat.DEACTIVATED
        if past.edit:
            yield Caveat.EDITED
        if past.run.briefing and not past.run.offer:
            yield Caveat.FIRST_RELEASE
        if past.row.tool not in self._tools:
            yield Caveat.TOOL_MISSING

    def _case_of(self, past: PastCall, now: float) -> tuple[Case | None, list[Caveat]]:
        """The case and what had to be assumed for it, or None and the reason."""
        if not past.ruling:
            return None, [Caveat.BEFORE_THE_RULES]
        tool = self._tool(past.row.tool, past.row.scope == "read")
        arguments, loaded = past.arguments(self._db)
        if not isinstance(arguments, dict):
            return None, [Caveat.ERASED if arguments is None else Caveat.BEFORE_THE_RULES]
        caveats, asker = [], self._asker(past.run)
        with suppress(NoAccount):  # The case then says so.
            arguments = arguments | asker.account(self._policy.config, tool).pins
        try:
            if not loaded:
                with self._db.read() as tx:
                    arguments = handles.resolve(tx, past.run.id, arguments)
            # A rule may read a default that the tool has gained.
            arguments = validate(tool.schema, arguments)
        except InvalidArguments:
            if not past.row.valid:
                return None, [Caveat.BEFORE_THE_RULES]
            caveats.append(Caveat.SCHEMA_CHANGED)
        call = Identity(tool, arguments, undo_after=past.undo_after_asked)
        case = Case(self._policy, call, asker, past.evidence(self._db), now)
        case.evidence = replace(case.evidence, origins=self._origins(past, case))
        return case, caveats

    def _origins(self, past: PastCall, case: Case) -> tuple[Origin, ...]:
        """Traced afresh, since this policy may declare other targets and records."""
        if not (targets := case.targets):
            return ()
        with self._db.read() as tx:
            by_handle = handles.KEY in (tx.payload_text(past.run.id, past.row.arguments) or "")
            trail = self._trails.of(tx, past.run.id, self._policy, self._tool)
            leaders = past.row.leaders or 0
            return trail.origins(tx, targets, past.row.id, by_handle=by_handle, leaders=leaders, at=case.at)

    def _case_shown(self, run: Run, proposal: Proposal, now: float) -> Case:
        arguments = stored(self._db, run.id, proposal.arguments)
        call = Identity.of(proposal, self._tool(proposal.tool), arguments)
        return Case(self._policy, call, self._asker(run), evidence_of(self._db, proposal), now)

    def _asker(self, run: Run) -> Asker:
        return Asker.of(run, self._people(run.requester).person(run.requester))

    def _tool(self, name: str, was_read: bool = False) -> ToolSpec:
        if tool := self._tools.get(name):
            return tool
        tool = ToolSpec.stand_in(name, "read" if was_read else "write")
        return replace(tool, schema=self._published[name].schema) if name in self._published else tool
