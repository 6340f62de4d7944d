"""The tutorial and the README work word for word. Every step is read from their own code blocks."""

import json
import re
import shlex
import signal
import subprocess
from pathlib import Path

import httpx2
import pytest

from sayso_testing.model_server import Calls, Say
from sayso_testing.programs import require
from sayso_testing.waiting import until

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(?:[Aa]dd this to the end of `(\S+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


def blocks(page):
    """Each is the file that it is to be added to, if any, its language and its text."""
    return BLOCK.findall((ROOT / page).read_text("utf-8"))


class Reader:
    def __init__(self, folder):
        self.folder = folder

    def follow(self, file, language, text):
        if file:
            with (self.folder.path / file).open("a", encoding="utf-8") as opened:
                opened.write(f"\n{text}")
        elif language == "sh":
            for command in text.splitlines():
                self.type(command)
        else:
            assert language == "console"
            for command, shown in re.findall(r"\$ (.*)\n((?:[^$].*\n|\n)*)", text):
                pattern = ".*".join(map(re.escape, re.split(r"\.\.\.\n?", shown)))
                assert re.fullmatch(pattern, printed := self.type(command), re.DOTALL), printed

    def type(self, command):
        folder = self.folder
        if not (sayso := re.fullmatch(r"(?:(\w+)=(\S+) )?sayso (.*)", command)):
            return subprocess.check_output(["sh", "-c", command], cwd=folder.path, text=True)
        variable, value, words = sayso.groups()
        if words.startswith("up "):
            return self.open_playground(words)
        folder.environ |= {variable: value} if variable else {}
        result = folder.run(*shlex.split(words))
        folder.environ.pop(variable, None)
        assert result.status == 0, result
        return result.out

    def open_playground(self, words):
        secrets = self.folder.path / ".env"
        secrets.write_text(secrets.read_text().replace("ANTHROPIC_API_KEY=", "ANTHROPIC_API_KEY=made-up"))
        self.folder.environ["ANTHROPIC_BASE_URL"] = self.folder.model.url
        self.up = self.folder.start(*words.split())
        self.url = re.search(r"http\S+", self.up.says("The playground is at")[0])[0].rstrip("/")
        until(lambda: self.page()["connected"], "the bot to connect")

    def page(self):
        return httpx2.get(f"{self.url}/page/state", trust_env=False, timeout=60).json()

    def act(self, **act):
        httpx2.post(f"{self.url}/page/act", json=act, trust_env=False, timeout=60).raise_for_status()

    def send(self, line):
        command, text = line.strip().split(" ", 1)
        self.act(kind="command", user=self.page()["user"], channel="C0GENERAL", command=command, text=text)

    def sees(self, text):
        return until(lambda: [each for each in self.page()["messages"] if text in json.dumps(each)], text)[0]

    def approve(self, user):
        card = self.sees('"sayso_approve"')
        block = next(each for each in card["blocks"] if '"sayso_approve"' in json.dumps(each))
        button = {"block_id": block["block_id"], "action_id": "sayso_approve"}
        self.act(kind="click", user=user, surface=card["ts"], values={}, **button)
        return card["channel"]


def extending(seen):
    customer, days = re.search(r"extend (\w+)'s trial by (\d+)", seen.task).groups()
    call = "extend_trial", {"customer": customer, "days": int(days)}
    return Say(f"{customer} has more time.") if seen.turns else Calls(call)


def test_the_tutorial(folder):
    require("redis-server")
    folder.model.brain, reader, steps = extending, Reader(folder), iter(blocks("docs/tutorial.md"))
    for file, language, text in steps:
        if language != "text":
            reader.follow(file, language, text)
            continue
        reader.send(text)
        reader.sees("Acme has more time.")
        reader.send(next(steps)[2])
        assert reader.approve("U0ANN") == "C0APPROVALS"
        reader.sees("Globex has more time.")
        reader.up.send_signal(signal.SIGINT)
        assert reader.up.ended() == 0
    assert (folder.path / "looser.toml").exists()
    assert folder.run("check", "--strict").status == 0


def test_the_readmes_tool_and_rule_fit_into_what_init_wrote(folder):
    reader = Reader(folder)
    reader.type("sayso init")
    additions = [block for block in blocks("README.md") if block[0]]
    assert [file for file, _, _ in additions] == ["tools.py", "sayso.toml"]
    for block in additions:
        reader.follow(*block)
    assert reader.type("sayso check").endswith("3 tools, 5 rules, no errors, no warnings.\n")
    reader.type("sayso test")
