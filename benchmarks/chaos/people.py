"""Those who ask for the jobs, in Slack or through the API, and those who decide them."""

import time
from collections import Counter, defaultdict, deque
from concurrent.futures import ThreadPoolExecutor

import httpx2

from benchmarks.chaos.jobs import Job
from sayso_bot.cards.controls import APPROVE, CARRY_ON, DECLINE
from sayso_bot.slack.directory import LOOKUP_FAILED
from sayso_cli.client import see_through
from sayso_testing.api import Caller
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN

IN_FLIGHT = 20
CLICK_AGAIN_SECONDS = 60
RETRY_SECONDS = 0.5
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

    def __init__(self, slack, program, count, chance, deadline):
        self._slack, self._program, self._deadline = slack, program, deadline
        self._unasked = deque(map(Job, range(count)))
        self._approves = {job: chance.random() < 0.8 for job in self._unasked}
        self._threads, self._acts = ThreadPoolExecutor(3 * IN_FLIGHT), []
        self._read, self._buttons, self._click_at = {}, {}, {}
        self.approved = set()
        """The job, tool and subject of each call that was on a card when somebody pressed Approve."""
        self.went_ahead = defaultdict(list)
        """By job, the time and the message of each press of Approve or Carry on."""
        self.threads = {}
        """By job, the message that asked for it in Slack."""
        self.told = {}
        """By outside job, the envelopes that its caller got."""
        self.figures = Counter()

    def act(self, ended):
        while self._unasked and self._unasked[0].number - ended < IN_FLIGHT:
            job = self._unasked.popleft()
            self._begin(self._call if job.kind == "outside" else self._ask, job)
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

    def _ask(self, job):
        asked = self._slack.say((CAT, DAN, ADMIN)[job.number % 3], "C0SUPPORT", job.mention)
        self.threads[job] = asked.message.ts
        self._insist(lambda: asked.ok or self._slack.redeliver(asked.event_id).ok)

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
        for message in self._slack.messages("C0APPROVALS"):
            if self._read.get(message.ts) is not message:
                self._read[message.ts] = message
                self._buttons.pop(message.ts, None)
                for button in message.buttons:
                    if button.action_id in (APPROVE, CARRY_ON):
                        self._buttons[message.ts] = button

    def _decide(self, message, button):
        """Two people click, and always decide a job the same way."""
        card = self._read[message.thread_ts or message.ts]  # A hold is posted under its card.
        action, job = button.action_id, Job.named_in(card.plain)
        if action == APPROVE and not self._approves[job]:
            action = DECLINE
        else:
            self.went_ahead[job].append((time.time(), message))
        if action == APPROVE:
            self.approved.update((job, *call) for call in job.named_by(message.plain))
        self._insist(lambda: sum(self._slack.click(person, message, action).ok for person in (ANN, BOB)))
