"""What is kept of a run that went wrong, so that its cause can be found."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.remote import ROOT
from sayso_testing.programs import require

HOME = ROOT / "build" / "chaos"


def keep(team, slack, **records):
    """Returns a new folder. Each of `records` is a list, and becomes a file of JSON lines."""
    HOME.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="broken-", dir=HOME))
    # The configuration, the log of every process, and the tools' own record.
    shutil.copytree(team.folder, folder, ignore=shutil.ignore_patterns("*.sock"), dirs_exist_ok=True)
    dump = [require("pg_dump"), "--no-owner", "--file", folder / "database.sql", team.environ["DATABASE_URL"]]
    subprocess.run(dump, check=True)
    replies = [reply for person in slack.workspace.people for reply in slack.ephemerals(person)]
    records["slack_messages"] = [
        (each.ts, each.channel, each.thread_ts, each.only_for, each.plain, each.action_ids)
        for each in slack.messages() + replies
    ]
    records["slack_calls"] = map(vars, slack.calls)
    for name, lines in records.items():
        with (folder / f"{name}.jsonl").open("w") as file:
            file.writelines(json.dumps(line, default=str) + "\n" for line in lines)
    return folder
