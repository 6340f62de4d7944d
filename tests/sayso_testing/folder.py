"""The `sayso` command in a team's folder. Import the `folder` and `slack` fixtures where they are needed."""

import contextlib
import logging
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import structlog

from sayso_cli.main import main
from sayso_playground import Playground
from sayso_testing.tls import NOBODY
from sayso_testing.waiting import until

PLUGIN = '''
from pathlib import Path

from sayso import tool


@tool(scope="read")
def lookup(key: str) -> str:
    """Look up one value."""
    return key


@tool(scope="write")
def send_email(to: str, body: str = "Hello") -> str:
    """Send one email."""
    with Path(__file__).with_name("outbox").open("a") as outbox:
        print(to, file=outbox)
    return "sent"


@tool(scope="write")
def refund(order: int, amount: float) -> float:
    """Refund an order."""
    return amount
'''
PATIENCE = 180
"""Seconds. `up` starts several Pythons at once, which takes a busy machine more than a minute."""
APPROVALS = '[approvals]\napprovers = ["U0ANN", "U0BOB"]\nchannel = "C0APPROVALS"\n'


class Folder:
    """A team's folder, and the `sayso` command run there with nothing of the developer's environment."""

    def __init__(self, path, model, capsys):
        self.path, self.model, self._capsys = path, model, capsys
        programs = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.environ = {"PATH": programs, "HOME": str(path), "PORT": "0", "SSL_CERT_FILE": str(NOBODY)}
        self.environ |= model.environ
        self.started = []

    def configure(self, toml="", *, top="", plugin=""):
        sections = toml if "[approvals]" in toml else f"{toml}\n{APPROVALS}"
        model = self.model.config("openai-compatible")
        (self.path / "tools.py").write_text(PLUGIN + plugin)
        (self.path / "sayso.toml").write_text(
            f'admins = ["U0ADMIN"]\nplugins = ["tools.py"]\n{top}\n{model}\n{sections}'
        )

    def run(self, *words):
        """In this process, which is much quicker than in a new one."""
        self._capsys.readouterr()  # What a worker in this process has logged.
        with self._as_if_a_new_process(words), pytest.raises(SystemExit) as exit:
            main()
        out, err = self._capsys.readouterr()
        return SimpleNamespace(status=exit.value.code, out=out, err=err)

    def start(self, *words, program="sayso"):
        self.started.append(Process([program, *words], self.path, self.environ))
        return self.started[-1]

    @property
    def outbox(self):
        path = self.path / "outbox"
        return path.read_text().split() if path.exists() else []

    @contextlib.contextmanager
    def _as_if_a_new_process(self, words):
        root = logging.getLogger()
        with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as restore:
            restore.callback(os.environ.update, dict(os.environ))
            restore.callback(os.environ.clear)
            restore.callback(structlog.reset_defaults)
            restore.callback(logging.captureWarnings, False)
            restore.callback(root.setLevel, root.level)
            restore.callback(sys.modules.pop, "tools", None)
            os.environ.clear()
            os.environ.update(self.environ)
            patch.chdir(self.path)
            patch.setattr(sys, "argv", ["sayso", *words])
            patch.setattr(sys, "path", list(sys.path))
            patch.setattr(sys, "excepthook", sys.excepthook)
            patch.setattr(threading, "excepthook", threading.excepthook)
            patch.setattr(root, "handlers", [])
            yield


class Process(subprocess.Popen):
    def __init__(self, command, folder, environ):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        super().__init__(command, cwd=folder, env=environ, text=True, **pipes)
        self.lines = []
        self._reader = threading.Thread(target=lambda: self.lines.extend(self.stdout), daemon=True)
        self._reader.start()

    @property
    def output(self):
        return "".join(self.lines)

    def says(self, text, times=1):
        """Wait for the lines that hold this text."""

        def found():
            ended = not self._reader.is_alive()
            lines = [line for line in self.lines if text in line]
            assert len(lines) >= times or not ended, f"It ended without saying {text!r}:\n{self.output}"
            return len(lines) >= times and lines

        return until(found, f"{self.args} to say {text!r}", timeout=PATIENCE)

    def ended(self):
        """Its status, once everything that shares its output has gone."""
        self._reader.join(PATIENCE)
        assert not self._reader.is_alive(), self.output
        return self.wait()

    def descendants(self, pid=None):
        lists = Path(f"/proc/{pid or self.pid}/task").glob("*/children")
        children = [int(child) for listed in lists for child in listed.read_text().split()]
        return [*children, *(each for child in children for each in self.descendants(child))]


@pytest.fixture
def folder(tmp_path, model, capsys):
    folder = Folder(tmp_path, model, capsys)
    yield folder
    for process in folder.started:
        process.terminate()
        process.ended()


@pytest.fixture
def slack(folder):
    with Playground(ack_timeout=30) as slack:
        folder.environ |= slack.environment()
        yield slack
        for process in folder.started:
            process.terminate()
            process.ended()
