"""Checking Sayso's promises against the tools' own record."""

import json
from collections import defaultdict
from pathlib import Path

from sayso.audit.integrity.verify import verify
from sayso_testing.team import RunHandle

TOP = 'plugins = ["sayso_testing.witness_tools"]'
RULES = '[[rules]]\ntools = ["note", "hold", "crash"]\naction = "allow"\n'
UNDO = '[tools.charge]\nundo = { tool = "take_back", arguments.subject = "result", needed = "true" }\n'
TIMED = '[[rules]]\ntools = ["charge"]\naction = "approve"\nundo_after = "1s"\n'
NEEDS_APPROVAL = ("send_email", "charge")


def step(name, subject):
    return (name, {"subject": subject})


class Witness:
    def __init__(self, team):
        self._team = team
        self.file = team.folder / "witness.jsonl"
        self.file.touch()
        self.busy_file = team.folder / "busy.jsonl"
        self.busy_file.touch()
        team.environ["PYTHONPATH"] = str(Path(__file__).parent.parent)
        team.environ |= {"WITNESS_FILE": str(self.file), "SAYSO_SANDBOX_URL": team.sandbox_url}

    def entries(self):
        return [json.loads(line) for line in self.file.read_text().splitlines()]

    def busy_answers(self):
        """The attempts that a tool turned away, as a service does with 429."""
        return [json.loads(line) for line in self.busy_file.read_text().splitlines()]

    def seen(self, tool):
        return [entry["subject"] for entry in self.entries() if entry["tool"] == tool]

    def violations(self, run_ids, approved):
        """`approved` holds the (run, tool, subject) of each call whose Approve somebody pressed."""
        keys, found = defaultdict(list), []
        for entry in self.entries():
            if entry["tool"] != "lookup":
                keys[entry["run"], entry["tool"], entry["subject"]].append(entry["key"])
        recorded = {}
        for run in (RunHandle(self._team, id) for id in run_ids):
            if not run.row.ended_at:
                found.append(f"{run.id} never ended")
            writes = [call for call in run.calls() if call.scope == "write" and call.ran_with]
            recorded |= {(run.id, call.tool, call.ran_with["subject"]): call.outcome for call in writes}
        for write, attempts in keys.items():
            if len(set(attempts) if write[1] == "charge" else attempts) > 1:
                found.append(f"{write} ran twice")
            if write[1] in NEEDS_APPROVAL and write not in approved:
                found.append(f"{write} ran unapproved")
            if recorded.get(write) not in ("ok", "outcome_unknown"):
                found.append(f"{write} ran, and is recorded as {recorded.get(write)}")
        found += [
            f"{write} never ran"
            for write, outcome in recorded.items()
            if outcome == "ok" and write not in keys
        ]
        report = verify(self._team.db)
        return found if report.intact else [*found, f"the audit chain is broken: {report}"]
