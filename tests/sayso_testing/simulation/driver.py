"""One run, in steps. Each step does what a person, an admin or a worker would, and tells the oracle."""

import json
import uuid
from collections import defaultdict
from dataclasses import dataclass

from sayso.approvals import sweeps
from sayso.base.outcomes import Code, Outcome
from sayso.base.refusals import Cause
from sayso.gate.attempts import context_of
from sayso.gate.execute import Returned
from sayso.gate.gate import Gate
from sayso.gate.journal import Journal
from sayso.gate.toolbox import Offer, Toolbox
from sayso.on_call import freezes
from sayso.plans import following, references
from sayso.plans.rehearsal import Ended
from sayso.policy import catalogue
from sayso.requests import Cleared, Pending, Request
from sayso.runs.ending import end_run
from sayso.runs.starting import Task
from sayso.service import Service
from sayso.service.card_views import Status
from sayso.service.cards import Click, Counted
from sayso.service.gateway import Gateway, Submission
from sayso.store.ids import CallId
from sayso.store.states import RunState
from sayso.store.tables import Card, Person, Run
from sayso.worker import claiming
from sayso_sandbox.protocol import COMPUTED, reference_marker
from sayso_testing.simulation.installation import TYPO
from sayso_testing.simulation.oracle import Batch, Freeze, Oracle
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN

APPROVERS = (ANN, BOB, DAN)
LEASE = 15
PASSES = 2
"""The model sends the whole script again, as a stubborn one would, whatever came of it."""
SCRIPT_CALL = ("run_script", '{"code": "pass"}')

_TURNED_DOWN = (Status.DECLINED, Status.EXPIRED, Status.REFUSED)


@dataclass(frozen=True)
class Line:
    """One call of the script."""

    tool: str = "refund"
    amount: int = 5
    cascade: bool | None = None
    """None leaves it to the tool's default."""
    chained: bool = False
    """It passes on the id that the line before it made, and is left out if that made none."""


class Driver:
    def __init__(self, installation, policy, script, playbook=None, token_lifetime=None):
        """It starts as a `playbook`, with a token, or as a task. Its calls are the script's lines."""
        self.site, self.script, self.oracle = installation, script, Oracle(policy, playbook)
        self.site.balance, self.site.risky = 0, False
        freezes.thaw(self.site.db, ADMIN)  # What an earlier run left frozen.
        for user in (ADMIN, CAT, *APPROVERS):
            self._set_standing(user, "member")
        self.bot = Service(installation.process(policy))
        self._start_worker(idempotent=False, cascade=True)
        self._api, self._token = self.bot.gateway, None
        task = Task(uuid.uuid4().hex, CAT, "Do it", "command", "C0SUPPORT")
        if playbook:
            self.run_id = self.bot.playbooks.start(task, playbook, {}).run_id
        elif token_lifetime:
            secret = self._api.create_token(task.key, CAT, lifetime=token_lifetime, actor=ADMIN)
            self._token, self.oracle.token_ends_at = (
                self._api.authenticate(secret).token,
                self.site.now + token_lifetime,
            )
            self.run_id = self._api.submit(self._token, Submission(*SCRIPT_CALL), Gateway.new_id()).id
        else:
            self.run_id = self.bot.runs.start(task).run_id
        self.cards = {}
        """By id, each as it is now."""
        self.seen = []
        """Every state that a card has been in while it had buttons. Someone may still have it open."""
        self._unticked = defaultdict(set)
        self._pass = 0
        self._next_pass()
        self.work()

    @property
    def run(self):
        with self.site.db.read() as tx:
            return tx.get(Run, self.run_id)

    @property
    def card(self):
        """The only one that waits."""
        (card,) = self.waiting
        return card

    @property
    def waiting(self):
        return [card for card in self.cards.values() if card.waiting]

    @property
    def worker_is_dead(self):
        return not self._lease and bool(self.run.lease)

    # People

    def click(self, card, user, *, approve=True, untick=(), carry_on=None):
        """`card` is as the person sees it, which may be out of date."""
        self.site.now += 1
        untick = {item.proposal.position for item in card.waiting} & set(untick)
        if approve and len(card.items) == 1:  # One call has no box to tick again.
            self._unticked[user].discard(card.items[0].proposal.lineage)
        drafted = self._unticked[user]
        unwanted = {
            item.proposal.position
            for item in card.items
            if not approve or item.proposal.position in untick or item.proposal.lineage in drafted
        }
        unwanted |= card.referencing(unwanted)
        receipt = self.bot.cards.decide(Click(card.ticket, user, approve, unticked=untick, carry_on=carry_on))
        self._look()
        if isinstance(receipt, Counted):
            self._take_receipt(receipt, user, card, unwanted, carry_on)
        return receipt

    def _take_receipt(self, receipt, user, card, unwanted, carry_on):
        shown, now = _by_number(card.items), _by_number(self.cards[card.card.id].items)
        waiting = set(_by_number(card.waiting))
        assert set(receipt.approved) <= waiting, "a click approved what it did not offer"
        assert not unwanted & set(receipt.approved), "an unticked call was approved"
        assert set(receipt.declined) <= unwanted, "a ticked call was declined"
        told = {*receipt.declined, *receipt.left_out, *receipt.missed}
        assert unwanted & waiting <= told, "a decline was dropped in silence"
        assert not any(now[each].unticked_by for each in receipt.approved), "an untick was overridden"
        for number in receipt.approved:
            assert _terms(shown[number]) == _terms(now[number]), "an old button approved something new"
            # A click that declines an earlier call is itself a cause for asking again.
            same_cause = (
                receipt.declined or receipt.left_out or shown[number].asked_again == now[number].asked_again
            )
            assert same_cause, "an old button approved what was asked again"
            vote = (user, _as_read(card, shown[number].arguments), shown[number].preview, self.site.now)
            if carry_on:
                holds = [
                    each.hold for each in card.holds if each.ticket == card.ticket and carry_on == "always"
                ]
                self.oracle.carried_on(*vote, {tool for hold in holds for tool in hold.tools})
            else:
                self.oracle.approved(*vote)
        for number in (*receipt.declined, *receipt.left_out):
            closed = now[number].status in (Status.DECLINED, Status.MOVED)
            assert closed, "a receipt says declined, and the card does not"
            self.oracle.batch.declined.append(_as_read(card, shown[number].arguments))
        for number, refused in receipt.missed.items():
            too_late = refused.code == Cause.TOO_LATE
            assert not (too_late and now[number].status == Status.WAITING), (
                "told too late, and it still waits"
            )

    def approve_in_full(self, card):
        """Each approver in turn reads the card, until it waits for nobody."""
        for user in APPROVERS:
            if (card := self.cards[card.card.id]).waiting:
                self.click(card, user)

    def tick(self, card, user, item, ticked):
        """In Review, which is then closed."""
        receipt = self.bot.cards.set_ticks(card.ticket, user, {item.proposal.position: ticked})
        (self._unticked[user].discard if ticked else self._unticked[user].add)(item.proposal.lineage)
        self._look()
        if receipt.declined:  # It had been approved meanwhile.
            unwanted = {item.proposal.position, *card.referencing({item.proposal.position})}
            self._take_receipt(receipt, user, card, unwanted, None)

    def edit(self, item, user, amount, *, drop_made_default=False):
        self.site.now += 1
        after = item.arguments | {"amount": amount}
        if drop_made_default:
            after.pop("ref", None)
        refused = self.bot.cards.edit(item.proposal.id, user, json.dumps(after))
        if not refused and (item.proposal.tool, amount) != ("refund", TYPO):
            card = self.cards[item.proposal.card_id]
            self.oracle.edited(user, _as_read(card, item.arguments), _as_read(card, after))
        self._look()
        return refused

    def deactivate(self, user):
        self._set_standing(user, "deactivated")
        self.oracle.deactivated.add(user)

    def cancel(self):
        self.bot.runs.cancel(self.run_id, CAT)
        self._lease = None
        self._look()

    # An outside caller

    def send_again(self):
        """As a client that has timed out does."""
        if self._token and not self.run.ended_at:
            again = self._api.submit(self._token, Submission(*SCRIPT_CALL), Gateway.new_id())
            assert again.id == self.run_id, "a retry began a second run"

    def revoke_token(self):
        if self._token:
            self._api.revoke_token(self._token.name, actor=ADMIN)
            self.oracle.token_ends_at = min(self.oracle.token_ends_at, self.site.now)
            self._lease = None if self.run.ended_at else self._lease
            self._look()

    # The admin, and time

    def publish(self, policy):
        """As `sayso reload` does. The bot and the worker keep the files that they started with."""
        self.site.now += 1
        self.site.process(policy).publish_policy("reload", ADMIN)
        self.oracle.policy = policy

    def freeze(self, glob):
        self.site.now += 1
        assert not freezes.freeze(self.site.db, glob, ADMIN)
        self.oracle.freezes.append(Freeze(glob, self.site.now))

    def thaw(self):
        self.site.now += 1
        freezes.thaw(self.site.db, ADMIN)
        for each in self.oracle.freezes:
            each.end = each.end or self.site.now
        self._look()

    def wait(self, seconds):
        self.site.now += seconds

    def sweep(self):
        self.site.now += 1
        sweeps.expire_due(self.site.db)
        sweeps.escalate_due(self.site.db, self._worker.in_force)
        sweeps.recount_waiting(self.site.db, self._worker.in_force)
        self._look()

    # The worker

    def restart(self, *, idempotent=False, cascade=True):
        """The worker is killed, and the next one may have other tools."""
        self.site.now += LEASE + 1
        self._start_worker(idempotent, cascade)

    def work(self, fate="ok"):
        """Take the script one call further, if the run is due.

        Besides the tool's fates: the script "skips" the call, or the worker is "killed" in mid-write.
        """
        self.site.now += 1
        if self._lease or self._claim():
            if self._line > len(self.script):
                self._end_pass()
            elif not self._request(self._line, self._ids):
                self._line += 1
            elif fate == "skips" and not self._journal.get(self._request(self._line, self._ids)):
                self._leave_line(succeeded=False)
            else:
                self._present(fate)
        self._look()

    def work_until_idle(self):
        for _ in range(PASSES * (len(self.script) + 1) + 1):
            if not self._lease and not claiming.is_due(self.run, self.site.now):
                return
            self.work()

    def _start_worker(self, idempotent, cascade):
        self._worker, self._lease = self.site.process(self.oracle.policy), None
        self._registry = self.site.registry(idempotent, cascade)
        self._worker.publish_policy("worker")
        with self.site.db.write() as tx:
            catalogue.publish(tx, [tool.spec for tool in self._registry.tools().values()])

    def _claim(self):
        self._lease = claiming.claim(self.site.db, self.run_id, LEASE)
        if self._lease:
            offer = Offer(names=tuple(self._registry.tools()))
            toolbox = Toolbox(self._worker.in_force, self._registry, self._worker.scrubber, offer)
            self._gate = Gate(self._lease, toolbox)
            self._journal = Journal.load(self.site.db, self.run_id, self._batch)
            for request, outcome in self._answered:
                assert self._gate.present(request, self._journal, None) == outcome, (
                    "a replay went another way"
                )
        return self._lease

    def _present(self, fate):
        request = self._request(self._line, self._ids)
        passed = self._gate.present(request, self._journal, self._rehearse)
        if isinstance(passed, Pending):
            claiming.release(self._lease)
            self._lease = None
            return
        if isinstance(passed, Cleared):
            passed = self._execute(passed, fate)
        if passed:
            self._answered.append((request, passed))
            if passed.code in (Code.TOOL_FAILED, Code.OUTCOME_UNKNOWN):
                self.oracle.batch.doomed[self._line] = self.site.now
            if passed.code == Code.OK:
                self._ids[self._line] = json.loads(passed.envelope)["result"]["id"]
            self._leave_line(succeeded=passed.code == Code.OK, in_doubt=passed.code == Code.OUTCOME_UNKNOWN)

    def _execute(self, cleared, fate):
        """None if the worker did not live to record the outcome, or the call is to be asked about again."""
        self.site.fate, self.site.received = fate if fate in ("fails", "breaks", "stale") else "ok", []
        if fate == "killed":
            context = context_of(self.run_id, CAT, cleared.call.id)
            self._registry.tools()[cleared.tool.name].invoke(cleared.arguments, context)
            outcome = self._lease = None
        else:
            try:
                outcome = self._gate.execute(cleared)
            except Returned:
                claiming.release(self._lease)
                self._lease = None
                self.oracle.check(*self.site.received)  # It counts as no attempt: the next needs new votes.
                return None
        assert self.site.received, "a call that was cleared never reached its tool"
        for delivery in self.site.received:
            self.oracle.judge(delivery)
        return outcome

    def _rehearse(self, rehearsal):
        ids, ahead = dict(self._ids), 0
        for line in range(self._line, len(self.script) + 1):
            if not (request := self._request(line, ids, ahead)):
                continue
            answer, ahead = rehearsal.consider(request), ahead + 1
            if isinstance(answer, Ended):
                return
            if isinstance(answer, Outcome):
                self.oracle.batch.doomed.setdefault(line, self.site.now)
            else:
                ids[line] = (
                    reference_marker(request.position, ("id",), False) if answer.referable else COMPUTED
                )

    def _request(self, line, ids, ahead=0):
        """None if the script leaves the line out."""
        call, position = self.script[line - 1], len(self._answered) + ahead + 1
        if (note := ids.get(line - 1) if call.chained and line > 1 else "") is None:
            return None
        options = {} if call.cascade is None else {"cascade": call.cascade}
        arguments = json.dumps({"line": line, "amount": call.amount, "options": options, "note": note})
        batch = self._batch
        return Request(
            batch.child(position), batch, self._pass, position, call.tool, arguments, "script", batch
        )

    def _leave_line(self, *, succeeded, in_doubt=False):
        if not in_doubt:
            self.oracle.batch.tools[self._line] = self.script[self._line - 1].tool
        if not succeeded:
            self.oracle.batch.setbacks[self._line] = self.oracle.batch.doomed.get(self._line, self.site.now)
        self._line += 1

    def _end_pass(self):
        with self._lease.ledger() as ledger:
            following.lapse(ledger, self._batch)
            if last := self._pass == PASSES or ledger.run.kind != "agent":
                end_run(ledger, RunState.DONE, answer="Done.")
        if last:
            self._lease = None
        else:
            self._next_pass()

    def _next_pass(self):
        self._pass += 1
        self._batch = CallId(self.run_id).child(self._pass)
        self._line, self._answered, self._journal = 1, [], Journal(self.site.db, self.run_id)
        self._ids = {}
        """By line, what the script has been given."""
        self.oracle.batches.append(Batch())

    # What is on show

    def _look(self):
        """Bring the cards up to date. Ids are random, so new ones are put in the script's order."""
        run = self.run
        with self.site.db.read() as tx:
            ids = [card.id for card in tx.where(Card, run_id=run.id)]
        changed = [
            self.bot.cards.view(id)
            for id in ids
            if id not in self.cards or self._may_have_changed(self.cards[id], run)
        ]
        for card in sorted(changed, key=_lines):
            before, self.cards[card.card.id] = self.cards.get(card.card.id), card
            if card.waiting and (not before or before.ticket != card.ticket):
                self.seen.append(card)
            for item in card.items:
                if item.proposal.batch == self._batch:
                    self._note(card, item)

    def _note(self, card, item):
        batch, line = self.oracle.batch, item.arguments["line"]
        batch.asked_at.setdefault(line, self.site.now)
        if item.status in _TURNED_DOWN:
            batch.doomed.setdefault(line, self.site.now)
        elif item.status == Status.WAITING and "was not kept" in (item.asked_again or ""):
            self.oracle.stands(_as_read(card, item.arguments))

    @staticmethod
    def _may_have_changed(card, run):
        live = (Status.PREPARING, Status.WAITING, Status.APPROVED, Status.RUNNING, Status.MOVED)
        return card.run.chain_length != run.chain_length and any(item.status in live for item in card.items)

    def check_cards_tell_the_truth(self):
        batch = self.oracle.batch
        for item in (item for card in self.cards.values() for item in card.items):
            if item.proposal.batch == self._batch:
                ran = [each for each in batch.deliveries if each.arguments == item.arguments]
                if item.status == Status.DONE:
                    assert any(each.changed_something for each in ran), "a card says done, and nothing was"
                elif item.status in (Status.FAILED, Status.WAITING, Status.CANCELLED, *_TURNED_DOWN):
                    assert not any(each.changed_something for each in ran), (
                        f"a call ran, and is {item.status}"
                    )

    def check_run_can_move(self):
        run = self.run
        held = run.held and self.oracle.is_frozen(run.held)
        assert run.ended_at or run.lease or run.wake_at or self.waiting or held, "the run waits for nobody"
        assert not (run.ended_at and self.waiting), "a card outlived its run"

    def _set_standing(self, user, standing):
        with self.site.db.write() as tx:
            tx.upsert(Person(id=user, name=user[2:].title(), standing=standing, refreshed_at=self.site.now))


def _by_number(items):
    return {item.proposal.position: item for item in items}


def _as_read(card, arguments):
    """With a reference as the line of the call that the card says it is from."""
    lines = {each.proposal.asked_fingerprint: each.arguments["line"] for each in card.items}
    lines |= {each.key: each.arguments["line"] for each in card.sources}
    return references.substitute(arguments, lambda reference: f"‹{lines[reference.source]}›")


def _lines(card):
    return [item.arguments["line"] for item in card.items]


def _terms(item):
    asked = {tally.requirement.audience for tally in item.tallies}
    return item.arguments, item.preview, item.facts.facts, asked
