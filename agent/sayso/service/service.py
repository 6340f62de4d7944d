"""What a person can do with runs and cards, and what can be shown of them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Self

import sqlalchemy as sa

from sayso.approvals import editing, sweeps, voting
from sayso.approvals import views as card_views
from sayso.approvals.related import Related, related_cards
from sayso.approvals.views import Access, CardView
from sayso.approvals.voting import Click, Counted
from sayso.base.refusals import Refused
from sayso.config import Settings
from sayso.config.values import USER_GROUP_ID, USER_ID
from sayso.policy.rules import Policy
from sayso.runs import ending, questions, starting
from sayso.runs import views as run_views
from sayso.runs.core import Core
from sayso.runs.questions import Answer, Answered
from sayso.runs.starting import Started, Task
from sayso.runs.views import RunView
from sayso.service import views
from sayso.service.views import CallView, FailedEdit, ToolTerms
from sayso.store import notices
from sayso.store.ids import RUN_ID
from sayso.store.notices import Kind
from sayso.store.states import UNFINISHED
from sayso.store.tables import Question, Run, runs, tokens
from sayso.store.transaction import Transaction
from sayso.store.wakeups import Wakeups


def check_rules(settings: Settings) -> None:
    """Raises ConfigError if a rule does not compile."""
    Policy(settings.config)


class Service:
    """Every method blocks, may raise DatabaseUnavailable, and uses the policy that is in force then."""

    def __init__(self, core: Core) -> None:
        self.core = core
        """For the modules of this package. Callers use the methods."""
        self.settings = core.settings
        """As this process loaded them. The policy in them may no longer be the one in force."""
        self.db = core.db
        """For a caller's own tables, migrations and `service.audit`."""
        self.wakeups = core.wakeups

    @classmethod
    def open(cls, settings: Settings, wakeups: Wakeups | None = None) -> Self:
        """Raises ConfigError if a rule does not compile, or the database or Redis cannot be reached."""
        return cls(Core.open(settings, wakeups))

    def close(self) -> None:
        self.db.close()

    def publish_policy(self, process: str, actor: str | None = None) -> None:
        """Put the policy of this process's file in force for all."""
        self.core.publish_policy(process, actor)

    def recount_waiting(self) -> None:
        """Bring the waiting cards into line with a new policy now. A worker would within seconds."""
        sweeps.recount_waiting(self.db, self.core.in_force)

    def needing_restart(self) -> list[str]:
        return self.core.needing_restart()

    # Runs

    def start_run(self, task: Task) -> Started | Refused:
        return starting.start_run(self.core, task)

    def refuse_run(self, user: str, channel: str | None, reason: str) -> None:
        """Audit a task that is turned down before it gets to `start_run`."""
        starting.record_refusal(self.db, user, channel, reason)

    def cancel_run(self, run_id: str, user: str) -> Refused | None:
        return ending.cancel_run(self.core, run_id, user)

    def unfinished_in(self, channel: str, thread_ts: str) -> list[Run]:
        with self.db.read() as tx:
            found = tx.where(Run, channel=channel, thread_ts=thread_ts)
        return sorted((run for run in found if not run.ended_at), key=lambda run: run.created_at)

    def questions_awaiting(self, user: str, channel: str) -> list[tuple[Question, str]]:
        """Each with its thread."""
        return questions.awaiting(self.db, user, channel)

    def answer(self, reply: Answer) -> Answered | None:
        """None unless it is its writer's answer to a question in that thread."""
        return questions.answer(self.core, reply)

    def view_run(self, run_id: str) -> RunView:
        return run_views.view_run(self.db, run_id)

    def recent_runs(self, user: str, *, limit: int = 10) -> list[str]:
        return run_views.recent_runs(self.db, user, limit=limit)

    def requester_of(self, run_id: str) -> str | None:
        """None if there is no such run."""
        with self.db.read() as tx:
            run = tx.find(Run, run_id) if RUN_ID.fullmatch(run_id) else None
        return run.requester if run else None

    def saved_files(self, run_id: str) -> dict[str, bytes]:
        return run_views.saved_files(self.db, run_id)

    def view_question(self, question_id: str) -> tuple[Question, str]:
        """The question, and its text."""
        with self.db.read() as tx:
            question = tx.get(Question, question_id)
            return question, tx.payload(question.run_id, question.question) or ""

    def view_call(self, call_id: str) -> CallView:
        return views.view_call(self.db, call_id)

    # Cards

    def decide(self, click: Click) -> Counted | Refused:
        return voting.decide(self.db, self.core.in_force, click)

    def edit(self, proposal_id: str, user: str, arguments: str) -> Refused | None:
        """`arguments` is the whole new object, as JSON text."""
        return editing.edit(self.db, self.core.in_force, proposal_id, user, arguments)

    def set_ticks(self, ticket: str, user: str, ticks: Mapping[int, bool]) -> None:
        """By the calls' numbers on the card."""
        voting.set_ticks(self.db, ticket, user, ticks)

    def draft_of(self, view: CardView, user: str) -> tuple[list[int], str]:
        """The numbers of the calls that the person has unticked, and the reason of a refused decline."""
        with self.db.read() as tx:
            draft = voting.draft_of(tx, view.run.id, user)
            unticked = [
                each.proposal.position for each in view.items if each.proposal.lineage in draft.unticked
            ]
            return unticked, tx.payload(view.run.id, draft.reason) or ""

    def refuse_click(self, ticket: str, user: str, refused: Refused, reason: str = "") -> Refused:
        """Audit a click that is turned down before it gets to the core. A decline's `reason` is kept."""
        return voting.refuse_click(self.db, ticket, user, refused, reason)

    def view_card(self, card_id: str) -> CardView:
        return card_views.view_card(self.db, self.core.in_force, card_id)

    def related_cards(self, card_id: str) -> Related:
        return related_cards(self.db, card_id)

    def card_of_ticket(self, ticket: str) -> CardView | None:
        """The card as it is now, however old the ticket."""
        card = voting.find_card(self.db, ticket)
        return self.view_card(card.id) if card else None

    def card_as_it_stands(self, view: CardView) -> CardView:
        """Assessed again, in case the policy has changed and no sweep has been by."""
        sweeps.recount_run(self.db, self.core.in_force, view.run.id)
        return self.view_card(view.card.id)

    def view_failed_edit(self, proposal_id: str) -> FailedEdit:
        return views.view_failed_edit(self.db, proposal_id)

    def card_of_proposal(self, proposal_id: str) -> CardView | None:
        card = card_views.card_of_proposal(self.db, proposal_id)
        return self.view_card(card.id) if card else None

    def access_to(self, view: CardView, user: str) -> Access:
        return card_views.access_to(self.db, self.core.in_force, view, user)

    def cards_waiting_for(self, user: str) -> list[str]:
        return card_views.cards_waiting_for(self.db, self.core.in_force, user)

    def card_channels(self, run_id: str) -> list[str]:
        """The channels, besides the run's thread, in which its cards wait."""
        return views.card_channels(self.db, run_id)

    # People

    def tools_of(self, user: str) -> list[ToolTerms] | Refused:
        return views.tools_of(self.core, user)

    def may_start(self, user: str) -> bool:
        with self.db.read() as tx:
            return not self.core.people(tx).why_not_start(user)

    def may_audit(self, user: str) -> bool:
        """Whether the person may read everyone's runs."""
        with self.db.read() as tx:
            return self.core.people(tx).may_audit(user)

    def names_of(self, users: Iterable[str]) -> dict[str, str]:
        """Someone who has not been looked up is named by their id."""
        with self.db.read() as tx:
            people = self.core.people(tx)
            return {user: people.name(user) for user in users}

    def named_user_groups(self) -> set[str]:
        """The ids of the user groups that the policy names."""
        with self.db.read() as tx:
            return self.core.in_force.read(tx).config.named_ids(USER_GROUP_ID)

    def people_to_keep_current(self) -> set[str]:
        """The ids of those whom the policy names, and of those with an unfinished run."""
        requesters = sa.select(runs.c.requester).where(runs.c.state.in_(UNFINISHED)).distinct()
        with self.db.read() as tx:
            named = self.core.in_force.read(tx).config.named_ids(USER_ID)
            return named.union(tx.execute(requesters).scalars())

    def people_with_tokens(self) -> set[str]:
        with self.db.read() as tx:
            return set(tx.execute(sa.select(tokens.c.user).where(tokens.c.revoked_at.is_(None))).scalars())

    # Delivery

    def place_run(self, run_id: str, channel: str, thread_ts: str) -> None:
        starting.place_run(self.db, run_id, channel, thread_ts)

    def announce_again(self, run_id: str, kind: Kind, subject: str) -> None:
        """For a message that was deleted. Does nothing once the run has ended."""
        with self.db.write() as tx:
            if not tx.get(Run, run_id, lock=True).ended_at:
                notices.post(tx, kind, subject, run_id)

    def mark_card_undeliverable(self, card_id: str, cause: str) -> None:
        sweeps.mark_undeliverable(self.db, card_id, cause)

    def mark_question_undeliverable(self, question_id: str) -> None:
        questions.mark_undeliverable(self.db, question_id)

    @contextmanager
    def locking_run(self, run_id: str) -> Iterator[Transaction]:
        """A transaction that holds the run's lock, under which the core writes that run's notices."""
        with self.db.write() as tx:
            tx.get(Run, run_id, lock=True)
            yield tx
