"""The work that is asked for. A job is one run, and every call that it makes names the job."""

import re
from dataclasses import dataclass

from sayso_testing.model_server import Calls, Say
from sayso_testing.team import script
from sayso_testing.witness import step

KINDS = ("direct", "script", "chain", "playbook", "outside")
TOOLS = ("lookup", "note", "send_email", "note", "send_email", "charge")
"""Of a job's parts, in order. A rule allows the notes, and the second follows a write that needs approval."""
SLEEP, LONG_SLEEP = 0.2, 6
"""Seconds. A run parks for the long one."""
BY_BUTTON, BY_REPLY = "Ask for changes", "a reply in the thread"
EMAILS_UNDO = '[tools.send_email]\nundo = { tool = "take_back", arguments.subject = "result" }\n'

PLAYBOOK = f"""
for part, tool in enumerate({TOOLS!r}):
    call(tool, {{"subject": f"{{inputs['job']}} part {{part}}"}})
print(f"Finished {{inputs['job']}}.")
"""
PLAYBOOK_INPUTS = 'schema.properties.job = { type = "string" }'
_CHAIN = """
*_, sent = [call(*each) for each in {steps!r}]
if sent["ok"]:
    call("charge", {{"subject": "{last} after " + sent["result"]}})
"""


@dataclass(frozen=True)
class Job:
    number: int

    @classmethod
    def named_in(cls, text):
        return cls(int(re.search(r"job (\d+)", text)[1]))

    def __str__(self):
        return f"job {self.number}"

    @property
    def kind(self):
        return KINDS[self.number % len(KINDS)]

    @property
    def _turn(self):
        """Its place among the jobs of its kind."""
        return self.number // len(KINDS)

    @property
    def revised(self):
        """How its draft is sent back. None if the model makes no draft."""
        by_model = self.kind in ("direct", "script", "chain")
        return {1: BY_BUTTON, 3: BY_REPLY}.get(self._turn % 6) if by_model else None

    @property
    def undone(self):
        """Whether people press Undo when it has ended."""
        return self.kind != "outside" and self.number % 7 in (1, 4)

    @property
    def draft(self):
        """The model's first try. A rule allows its note, and its second email is in the revision too."""
        drafted = [step(TOOLS[part], f"{self} draft {part}") for part in (2, 3, 5)]
        return [*drafted[:2], self.steps[4], drafted[2]]

    @property
    def sleeps(self):
        """The seconds for which its script sleeps before each write."""
        if self.kind not in ("script", "outside") or len(self.writes) == 1:
            return [0] * len(self.writes)
        return [SLEEP] * 4 + [LONG_SLEEP if self._turn % 4 == 2 else SLEEP]

    @property
    def steps(self):
        """As they should reach the tools. In a chain, the last holds the result of the one before."""
        subjects = [f"{self} part {part}" for part in range(len(TOOLS))]
        if self.kind == "chain":
            subjects[-1] += f" after {subjects[-2]}"
        return [*map(step, TOOLS, subjects)]

    @property
    def writes(self):
        """The tool and subject of each write that the job asks for, in order."""
        steps = [self._one_call[:2]] if self.kind == "outside" and self._one_call else self.steps[1:]
        return [(tool, arguments["subject"]) for tool, arguments in steps]

    @property
    def code(self):
        if self.kind == "chain":
            return _CHAIN.format(steps=self.steps[:-1], last=f"{self} part {len(TOOLS) - 1}")
        timed = [*zip(self.steps, [*self.sleeps, SLEEP], strict=True)]
        return f"import time\nfor each, seconds in {timed!r}: call(*each); time.sleep(seconds)"

    @property
    def mention(self):
        return f'@Sayso do chores job="{self}"' if self.kind == "playbook" else f"@Sayso work on {self}"

    @property
    def outside_call(self):
        """The tool, arguments and key."""
        return self._one_call or ("run_script", {"code": self.code}, str(self))

    @property
    def _one_call(self):
        """In turn: each write with no key, each with one, and then none, for a script."""
        writes = [self.steps[part] for part in (1, 2, 5)]
        calls = [(*write, key) for key in (None, str(self)) for write in writes]
        return [*calls, None][self._turn % (len(calls) + 1)]

    def is_draft(self, card):
        """A revision names the draft's calls too, as those that were removed."""
        return f"{self} draft 2" in card and f"{self} part 2" not in card

    def named_by(self, text):
        """The tool and subject of each call that a card, or a line of a record, lists."""
        parts = re.findall(rf"subject: {self} part (\d)", text)
        return {(tool, arguments["subject"]) for tool, arguments in (self.steps[int(n)] for n in parts)}


def brain(seen):
    job = Job.named_in(seen.task)
    if job.revised and not seen.turns:
        code = f"for each in {job.draft!r}: call(*each)"
        return Calls(*job.draft) if job.kind == "direct" else script(code)
    if seen.turns and "changes_requested" not in str(seen.results):
        return Say(f"Finished {job}.")
    return Calls(*job.steps) if job.kind == "direct" else script(job.code)
