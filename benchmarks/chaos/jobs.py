"""The work that is asked for. A job is one run, and every call that it makes names the job."""

import re
from dataclasses import dataclass

from sayso_testing.model_server import Calls, Say
from sayso_testing.team import script
from sayso_testing.witness import step

KINDS = ("direct", "script", "chain", "playbook", "outside")
TOOLS = ("lookup", "note", "send_email", "note", "send_email", "charge")
"""Of a job's parts, in order. A rule allows the notes, and the second follows a write that needs approval."""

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
    def steps(self):
        """As they should reach the tools. In a chain, the last holds the result of the one before."""
        subjects = [f"{self} part {part}" for part in range(len(TOOLS))]
        if self.kind == "chain":
            subjects[-1] += f" after {subjects[-2]}"
        return [*map(step, TOOLS, subjects)]

    @property
    def writes(self):
        """The tool and subject of each write that the job asks for, in order."""
        tool, arguments, _ = self.outside_call
        is_one_call = self.kind == "outside" and tool != "run_script"
        steps = [(tool, arguments)] if is_one_call else self.steps[1:]
        return [(tool, arguments["subject"]) for tool, arguments in steps]

    @property
    def code(self):
        if self.kind == "chain":
            return _CHAIN.format(steps=self.steps[:-1], last=f"{self} part {len(TOOLS) - 1}")
        return f"import time\nfor each in {self.steps!r}: call(*each); time.sleep(0.2)"

    @property
    def mention(self):
        return f'@Sayso do chores job="{self}"' if self.kind == "playbook" else f"@Sayso work on {self}"

    @property
    def outside_call(self):
        """The tool, arguments and key. In turn: each write with no key, each with one, and a script."""
        writes = [self.steps[part] for part in (1, 2, 5)]
        calls = [(*write, key) for key in (None, str(self)) for write in writes]
        calls.append(("run_script", {"code": self.code}, str(self)))
        return calls[self.number // len(KINDS) % len(calls)]

    def named_by(self, text):
        """The tool and subject of each call that a card, or a line of a record, lists."""
        parts = re.findall(rf"subject: {self} part (\d)", text)
        return {(tool, arguments["subject"]) for tool, arguments in (self.steps[int(n)] for n in parts)}


def brain(seen):
    job = Job.named_in(seen.task)
    if seen.step:
        return Say(f"Finished {job}.")
    return Calls(*job.steps) if job.kind == "direct" else script(job.code)
