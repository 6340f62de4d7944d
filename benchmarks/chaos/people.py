"""Those who ask for the jobs, in Slack or through the API, and those who decide them."""

import threading
import time
from collections import Counter, defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2

from benchmarks.chaos.jobs import BY_BUTTON, Job
from sayso_bot.cards.controls import APPROVE, CARRY_ON, DECLINE, REQUEST_CHANGES
from sayso_bot.slack.directory import LOOKUP_FAILED
from sayso_bot.undo.views import UNDO
from sayso_cli.client import see_through
from sayso_playground.workspace import BOT_USER
from sayso_testing.api import Caller
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN

IN_FLIGHT = 30
"""Enough to keep two cores busy while some runs wait for a dead worker's lease to end."""
CLICK_AGAIN_SECONDS = 60
RETRY_SECONDS = 0.5
WINDOW_SECONDS = 5
CORRECTION = "Send the final ones instead"
_REFUSED = "clicks refused in a Slack outage"


class Program(Caller):
    """An outside caller that counts the requests which found the API dead, or died with it."""

    failures = 0

    def request(self, *arguments, **options):
        try:
            return super().request(*arguments, **options)
        except httpx2.RequestError:
            self.failures += 1
            raise


class People:
    """Each act has a thread, so one that waits for a dead process holds up no other."""

    def __init__(self, slack, program, jobs, chance, deadline):
        self._slack, self._program, self._deadline = slack, program, deadline
        self._unasked = deque(jobs)
        self._approves = {job: chance.random() < 0.8 for job in self._unasked}
        self._threads, self._acts = ThreadPoolExecutor(3 * IN_FLIGHT), []
        self._read, self._buttons, self._click_at = {}, {}, {}
        self._drafts, self._records = {}, {}
        self._screens = {person: threading.Lock() for person in (ANN, BOB, CAT, DAN, ADMIN)}
        """A person has one window open at a time."""
        self.approved = set()
        """The job, tool and subject of each call that was on a card when somebody pressed Approve."""
        self.went_ahead = defaultdict(list)
        """By job, the time of each press of Approve or Carry on."""
        self.sent_back = set()
        self.asked_to_undo, self.approved_undo = {}, {}
        """By job, when somebody first did so."""
        self.history = []
        """When who pressed what, and what they saw."""
        self.threads = {}
        """By job, the message that asked for it in Slack."""
        self.told = {}
        """By outside job, the envelopes that its caller got."""
        self.figures = Counter()

    def act(self, ended):
        """Returns whether anybody has been busy since the last time. Raises what any act has raised."""
        was_busy = bool(self._acts)
        for act in [each for each in self._acts if each.done()]:
            self._acts.remove(act)
            act.result()
        while self._unasked and len(self._approves) - len(self._unasked) - ended < IN_FLIGHT:
            job = self._unasked.popleft()
            if job.kind == "outside":
                self._begin(self._call, job)
            else:
                self._begin(self._say, job, job.mention)
        self._read_new_messages()
        # While Slack is away, a click is refused in private, and its card does not change.
        replies = self._slack.ephemerals(ANN) + self._slack.ephemerals(BOB)
        refused = sum(LOOKUP_FAILED in reply.plain for reply in replies)
        if refused > self.figures[_REFUSED]:
            self.figures[_REFUSED] = refused
            self._click_at.clear()
        for ts, button in self._buttons.items():
            if self._click_at.get((ts, button.value), 0) < time.monotonic():
                self.figures["cards clicked again after a minute"] += (ts, button.value) in self._click_at
                self._click_at[ts, button.value] = time.monotonic() + CLICK_AGAIN_SECONDS
                self._begin(self._decide, self._read[ts], button)
        return was_busy or bool(self._acts)

    def finish(self):
        """Waits for every act, and raises what any raised."""
        self._deadline = 0
        for act in self._acts:
            act.result()
        self.figures["outside requests that failed, and were sent again"] = self._program.failures

    def _begin(self, *act):
        self._acts.append(self._threads.submit(*act))

    def _insist(self, attempt):
        while not attempt() and time.monotonic() < self._deadline:
            time.sleep(RETRY_SECONDS)

    def _say(self, job, text, thread_ts=None):
        said = self._slack.say(requester_of(job), "C0SUPPORT", text, thread_ts)
        self._insist(lambda: said.ok or self._slack.redeliver(said.event_id).ok)

    def _call(self, job):
        """As `sayso call` does. A call with a key is then sent again, as if its answer had been lost.

        One with no key would be a new call by then, since the token's other writes come between.
        """

        def call():
            return see_through(self._program.api, *job.outside_call, self._deadline - time.monotonic())

        *_, key = job.outside_call
        first = call()
        self.told[job] = [first, call()] if first["ok"] and key else [first]

    def _read_new_messages(self):
        for message in self._slack.messages():
            if (before := self._read.get(message.ts)) is message:
                continue
            self._read[message.ts] = message
            if message.channel == "C0APPROVALS":
                self._buttons.pop(message.ts, None)
                for button in message.buttons:
                    if button.action_id in (APPROVE, CARRY_ON):
                        self._buttons[message.ts] = button
            elif message.channel == "C0SUPPORT" and message.thread_ts:
                self._read_reply(Job.named_in(self._read[message.thread_ts].plain), message, before)
            elif message.channel == "C0SUPPORT" and message.user != BOT_USER:
                self.threads[Job.named_in(message.plain)] = message.ts

    def _read_reply(self, job, message, before):
        """Undo is pressed as soon as it is offered, and again whenever Sayso says that it undid something."""
        if job.undone and job not in self._records and UNDO in message.action_ids:
            self._records[job] = message
            self._begin(self._undo, job)
        elif job in self._records and not before and "Undid " in message.plain:
            self.figures["undos asked for again"] += 1
            self._begin(self._undo, job)

    def _undo(self, job):
        self.asked_to_undo.setdefault(job, time.time())
        self._press_together((requester_of(job), ADMIN), self._records[job], UNDO)

    def _decide(self, message, button):
        """Two people click, and always decide a job the same way."""
        card = self._read[message.thread_ts or message.ts]  # A hold is posted under its card.
        action, job = button.action_id, Job.named_in(card.plain)
        if job.is_draft(card.plain):
            self._send_back(job, card)
            return
        if draft := self._drafts.pop(job, None):  # As from a screen that is out of date.
            self.figures["drafts approved after they were replaced"] += 1
            self._press_together((ANN, BOB), draft, APPROVE)
        if job in self.asked_to_undo:
            self.approved_undo.setdefault(job, time.time())
        elif action == APPROVE and not self._approves[job]:
            action = DECLINE
        else:
            self.went_ahead[job].append(time.time())
            if action == APPROVE:
                self.approved.update((job, *call) for call in job.named_by(message.plain))
        self._press_together((ANN, BOB), message, action)

    def _press_together(self, people, message, action):
        self.history.append((time.time(), people, action, message.ts, message.plain))
        self._insist(lambda: sum(self._slack.click(person, message, action).ok for person in people))

    def _send_back(self, job, card):
        self._drafts[job] = card
        is_first_time = job not in self.sent_back
        self.sent_back.add(job)
        self.history.append((time.time(), None, job.revised, card.ts, card.plain))
        if job.revised == BY_BUTTON:
            person = (ANN, BOB, requester_of(job))[job.number // 7 % 3]
            self._insist(lambda: self._ask_for_changes(person, job, card))
        elif is_first_time:  # A second reply might find no card waiting, and be a task of its own.
            self._say(job, f"@Sayso {CORRECTION}, for {job}", self.threads[job])

    def _ask_for_changes(self, person, job, card):
        """False if it must be tried again, since a bot or Slack failed on the way."""
        with self._screens[person]:
            if REQUEST_CHANGES not in self._slack.latest(card).action_ids:
                return True
            if not self._slack.click(person, card, REQUEST_CHANGES).ok:
                return False
            give_up_at = time.monotonic() + WINDOW_SECONDS
            while time.monotonic() < give_up_at:
                if (shown := self._slack.modal(person)) and shown.inputs and Job.named_in(shown.plain) == job:
                    with suppress(LookupError):  # An earlier click's window came late, and took its place.
                        return self._slack.submit(person, {"What should change?": CORRECTION}).ok
                time.sleep(0.1)
            return False


def requester_of(job):
    return (CAT, DAN, ADMIN)[job.number % 3]
