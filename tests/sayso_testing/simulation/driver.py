"""One run, in steps. Each step does what a person, an admin or a worker would, and tells the oracle."""

import json
import uuid
from collections import defaultdict

from sayso.approvals import sweeps
from sayso.audit.writes import Fate
from sayso.base.refusals import Cause
from sayso.on_call import freezes
from sayso.runs.starting import Task
from sayso.service import Service
from sayso.service.card_views import Status
from sayso.service.cards import Click, Counted
from sayso.service.gateway import Submission
from sayso.store.ids import new_id
from sayso.store.states import RunState
from sayso.store.tables import Person, Run
from sayso.worker import claiming
from sayso_bot.delivery import run_messages
from sayso_cli import client
from sayso_testing.simulation.installation import TYPO
from sayso_testing.simulation.oracle import Oracle
from sayso_testing.simulation.record import HOSTILE_LINK, Approval, Freeze
from sayso_testing.simulation.screens import STOPPABLE, Screens, as_shown, by_number, names
from sayso_testing.simulation.worker import LEASE, SCRIPT_CALL, Worker
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN

APPROVERS = (ANN, BOB, DAN)
HOUR = 3600


class Driver:
    def __init__(self, installation, policy, job):
        self.site, self.oracle = installation, Oracle(job, policy, installation.reached)
        self.site.balance, self.site.risky = 0, False
        self.site.now += 2 * HOUR - self.site.now % HOUR  # Rates and schedules then start afresh.
        freezes.thaw(self.site.db, ADMIN)  # What an earlier run left frozen.
        for user in (ADMIN, CAT, *APPROVERS):
            self.set_standing(user, "member")
        self.bot = Service(installation.process(policy))
        self._worker = Worker(installation, self.oracle)
        self._api, self._token = self.bot.gateway, None
        self.run_id = self._start(job)
        self._worker.take_on(self.run_id)
        self.screens = Screens(installation, self.bot, self.run_id, self.oracle)
        self._unticked = defaultdict(set)
        """By person, the lineages of the calls that they have unticked."""
        self._ending_checked = False
        self.work()

    def _start(self, job):
        task = Task(uuid.uuid4().hex, CAT, "Do it", "command", "C0SUPPORT", shared=HOSTILE_LINK * job.hostile)
        if job.by == "playbook":
            return self.bot.playbooks.start(task, job.playbook, {}).run_id
        if job.by != "token":
            return self.bot.runs.start(task).run_id
        secret = self._api.create_token(task.key, CAT, lifetime=job.token_lifetime, actor=ADMIN)
        self._token = self._api.authenticate(secret).token
        self.oracle.token_ends_at = self.site.now + job.token_lifetime
        return self._api.submit(self._token, Submission(*SCRIPT_CALL), new_id("run")).id

    @property
    def run(self):
        with self.site.db.read() as tx:
            return tx.get(Run, self.run_id)

    @property
    def card(self):
        """The only one that waits."""
        (card,) = self.screens.waiting
        return card

    @property
    def runtime(self):
        """Of the worker that is running now."""
        return self._worker.runtime

    @property
    def worker_is_dead(self):
        return not self._worker.lease and bool(self.run.lease)

    # People. `card` is as the person sees it, which may be out of date.

    def click(self, card, user, *, approve=True, untick=(), carry_on=None, changes=False):
        self.site.now += 1
        if approve and len(card.items) == 1:  # One call has no box to tick again.
            self._note_tick(card, user, card.items[0], ticked=True)
        untick = set(untick) & set(by_number(card.waiting))
        untick |= {
            number for number, item in by_number(card.waiting).items() if set(item.unticked_by) - {user}
        }
        unwanted = {
            number
            for number, item in by_number(card.items).items()
            if not approve or number in untick or item.proposal.lineage in self._unticked[user]
        }
        # What the person pressed is their no, whatever the receipt says.
        for item in card.waiting:
            is_a_no = not approve or (item.proposal.position in untick and not self._is_unticked(item))
            if is_a_no and self._can_stop(card, item, user):
                self.oracle.current.declined.append(as_shown(card, item).arguments)
                self.site.reached["a no from an old screen"] += self._is_outdated(card)
        receipt = self.bot.cards.decide(
            Click(card.ticket, user, approve, unticked=untick, carry_on=carry_on, changes=changes)
        )
        self._look()
        if isinstance(receipt, Counted):
            self._check_receipt(receipt, card, unwanted | card.referencing(unwanted))
            self._note_votes(receipt, card, user, carry_on)
        return receipt

    def ask_for_changes(self, card, user):
        if self.oracle.job.by not in ("script", "reply"):
            self.click(card, user, approve=False, changes=True)
            return
        self.site.now += 1
        must_count = any(self._can_stop(card, item, user) for item in card.waiting)
        self.bot.cards.decide(Click(card.ticket, user, False, "Fewer, please", changes=True))
        self._look()
        shown = [item.status for _, item in self.screens.items(self._worker.batch)]
        if must_count or Status.SENT_BACK in shown:
            self.oracle.current.sent_back = True
            self.site.reached["a card was sent back"] += 1

    def approve_in_full(self, card):
        """Each approver in turn reads the card, until it waits for nobody."""
        for user in APPROVERS:
            if (card := self.screens.cards[card.card.id]).waiting:
                self.click(card, user)

    def tick(self, card, user, item, ticked):
        """In Review, which is then closed."""
        self.site.now += 1
        self._note_tick(card, user, item, ticked=ticked)
        number = item.proposal.position
        receipt = self.bot.cards.set_ticks(card.ticket, user, {number: ticked})
        self._look(everything=True)  # A tick is in no event.
        if receipt.declined:  # It had been approved meanwhile.
            self._check_receipt(receipt, card, {number, *card.referencing({number})})
            self._note_votes(receipt, card, user, None)
        elif not ticked and self._can_stop(card, item, user):
            assert user in self.screens.latest(item).unticked_by, "an untick is not on the card"

    def edit(self, card, item, user, amount, *, drop_made_default=False):
        self.site.now += 1
        after = item.arguments | {"amount": amount}
        if drop_made_default:
            after.pop("ref", None)
        refused = self.bot.cards.edit(item.proposal.id, user, json.dumps(after))
        if not refused and (item.proposal.tool, amount) != ("refund", TYPO):
            before = as_shown(card, item).arguments
            self.oracle.edited(user, before, before | {"amount": amount})
        self._look()
        return refused

    def deactivate(self, user):
        self.set_standing(user, "deactivated")
        self.oracle.deactivated.add(user)

    def set_standing(self, user, standing):
        with self.site.db.write() as tx:
            tx.upsert(Person(id=user, name=user[2:].title(), standing=standing, refreshed_at=self.site.now))

    def cancel(self):
        self.bot.runs.cancel(self.run_id, CAT)
        self._worker.lease = None
        self._look()

    def _is_outdated(self, card):
        return card.ticket != self.screens.cards[card.card.id].ticket

    def _is_unticked(self, item):
        return any(item.proposal.lineage in lineages for lineages in self._unticked.values())

    def _can_stop(self, card, item, user):
        """Whether the call is as the person saw it, has not begun, and is theirs to decide."""
        now = self.screens.latest(item)
        unchanged = now.status in STOPPABLE and now.arguments == item.arguments
        theirs = names(item, user) and names(now, user) and self.oracle.may_say_no(user, as_shown(card, item))
        return item.proposal.batch == self._worker.batch and unchanged and theirs

    def _note_tick(self, card, user, item, *, ticked):
        unticked, key = self.oracle.current.unticked, (user, item.arguments["line"])
        (self._unticked[user].discard if ticked else self._unticked[user].add)(item.proposal.lineage)
        if ticked and item.proposal.batch == self._worker.batch:
            unticked.pop(key, None)
        elif not ticked and self._can_stop(card, item, user):
            unticked[key] = as_shown(card, item)

    def _check_receipt(self, receipt, card, unwanted):
        shown, now = by_number(card.items), by_number(self.screens.cards[card.card.id].items)
        waiting, said_no = set(by_number(card.waiting)), {*receipt.declined, *receipt.left_out}
        assert set(receipt.approved) <= waiting, "a click approved what it did not offer"
        assert not unwanted & set(receipt.approved), "an unticked call was approved"
        unticked = {number for number, item in shown.items() if self._is_unticked(item)}
        assert set(receipt.declined) <= unwanted, "a ticked call was declined"
        assert set(receipt.left_out) <= unticked | card.referencing(unticked), "a ticked call was left out"
        assert unwanted & waiting <= said_no | set(receipt.missed), "a decline was dropped in silence"
        for number in receipt.approved:
            assert _terms(shown[number]) == _terms(now[number]), "an old button approved something new"
            # A click that declines an earlier call is itself a cause for asking again.
            same_cause = said_no or shown[number].asked_again == now[number].asked_again
            assert same_cause, "an old button approved what was asked again"
        for number in said_no:
            status = self.screens.latest(shown[number]).status
            # If it was sent back, its copy on the revision is declined.
            assert status in (Status.DECLINED, Status.SENT_BACK), (
                "a receipt says declined, and the card does not"
            )
        for number, refused in receipt.missed.items():
            too_late = refused.code == Cause.TOO_LATE
            assert not (too_late and now[number].status == Status.WAITING), (
                "told too late, and it still waits"
            )

    def _note_votes(self, receipt, card, user, carry_on):
        shown = {number: as_shown(card, item) for number, item in by_number(card.items).items()}
        said_no = [shown[number] for number in (*receipt.declined, *receipt.left_out)]
        self.oracle.current.declined += [call.arguments for call in said_no]
        self.site.reached["someone else's untick left a call out"] += bool(receipt.left_out)
        # They know of what their screen showed, and of what they unticked there.
        known = [*receipt.declined, *(n for n, item in by_number(card.items).items() if item.unticked_by)]
        warned_of = self.screens.warnings_on(card) | {
            shown[n].line for n in {*known, *card.referencing(known)}
        }
        holds = [each.hold for each in card.holds if each.ticket == card.ticket and carry_on == "always"]
        despite = frozenset(tool for hold in holds for tool in hold.tools)
        accounts = self.screens.accounts
        for number in receipt.approved:
            pauses, account = sum(card.pauses.values()), accounts[by_number(card.items)[number].proposal.id]
            approval = Approval(user, shown[number], self.site.now, warned_of, despite, pauses, account)
            (self.oracle.carried_on if carry_on else self.oracle.approved)(approval)

    # An outside caller

    def send_again(self):
        """As a client that has timed out does."""
        if self._token and not self.run.ended_at:
            again = self._api.submit(self._token, Submission(*SCRIPT_CALL), new_id("run"))
            assert again.id == self.run_id, "a retry began a second run"

    def revoke_token(self):
        if self._token:
            self._api.revoke_token(self._token.name, actor=ADMIN)
            self.oracle.token_ends_at = min(self.oracle.token_ends_at, self.site.now)
            if self.run.ended_at:
                self._worker.lease = None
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
        sweeps.escalate_due(self.site.db, self._worker.core.in_force)
        sweeps.recount_waiting(self.site.db, self._worker.core.in_force)
        self._look()

    # The worker

    def restart(self, *, idempotent=False, cascade=True):
        """The worker is killed, and the next one may have other tools."""
        self.site.now += LEASE + 1
        self._worker.start(idempotent=idempotent, cascade=cascade)

    def work(self, fate="ok"):
        """Take the job one call further, if the run is due."""
        self.site.now += 1
        began = self.site.now
        self._worker.step(fate)
        self._look()
        for _, item in self.screens.items(self._worker.batch):
            if self.oracle.current.put_off.get(item.arguments["line"], 0) >= began:
                assert self.screens.latest(item).status == Status.APPROVED, "a busy write lost its approval"

    def work_until_idle(self):
        job = self.oracle.job
        for _ in range(job.passes * (2 * len(job.lines) + 1) + 1):
            self.site.now = max(self.site.now, self.run.waiting_until or 0)
            if not self._worker.lease and not claiming.is_due(self.run, self.site.now):
                return
            self.work()

    # What must hold after every step

    def check_cards_tell_the_truth(self):
        self.screens.check_they_tell_the_truth(self._worker.batch)

    def check_run_can_move(self):
        run, waiting = self.run, self.screens.waiting
        held = run.held and self.oracle.is_frozen(run.held)
        assert run.ended_at or run.lease or run.wake_at or waiting or held, "the run waits for nobody"
        assert not (run.ended_at and waiting), "a card outlived its run"

    def check_the_ending_is_true(self):
        if self._ending_checked or not self.run.ended_at:
            return
        self._ending_checked = True
        view = self.bot.runs.view(self.run_id)
        if "*Done*" in run_messages.progress(view):
            self.oracle.check_done("the heading says Done")
        if self._token:
            status = client.exit_status(json.loads(self._api.outcome(self._token, self.run_id).envelope))
            self.site.reached[f"exit status {status}"] += 1
            if status == 0:
                self.oracle.check_done("the exit status is 0")
        counts = view.job.counts
        made, in_doubt = counts.get(Fate.RAN, 0) + counts.get(Fate.EDITED, 0), counts.get(Fate.UNKNOWN, 0)
        self.oracle.check_ending(view.job.ending, made, in_doubt, cut_short=view.run.state != RunState.DONE)

    def _look(self, *, everything=False):
        self.screens.refresh(self._worker.batch, everything=everything)
        if any(each.sent_back for each in self.oracle.passes):  # An untick follows its call to the revision.
            for _, item in self.screens.items(self._worker.batch):
                for user in item.unticked_by:
                    self._unticked[user].add(item.proposal.lineage)


def _terms(item):
    asked = {tally.requirement.audience for tally in item.tallies}
    return item.arguments, item.preview, item.facts.facts, item.facts.shown, asked
