"""`sayso run` and `do` start a run from cron or another system. `sayso save` makes a playbook of one."""

import re
import sys
import textwrap
import uuid
from collections.abc import Callable
from typing import Annotated

import typer

from sayso.audit.display import visible
from sayso.audit.search import filters
from sayso.audit.search.activity import record_query
from sayso.base.canonical import encode
from sayso.base.refusals import Refused
from sayso.config import ConfigError
from sayso.runs.drivers.playbooks.saving import draft_from
from sayso.service import Service
from sayso.service.runs import Started, Task
from sayso_cli.commands.options import Channel, Key, User, not_blank
from sayso_cli.slack_lookups import NOT_FOUND, look_up
from sayso_cli.startup import (
    configured,
    current_database,
    fail,
    operator,
    require_audit_key,
    service_for_command,
)

_NOTES_ON_EVERY_PLAYBOOK = [
    "Names, ids and addresses in it are fixed. Make those that should vary into inputs.",
    "What it prints is the whole answer: no model will put it into words.",
]

app = typer.Typer()


@app.command()
def run(
    task: Annotated[str, typer.Argument(metavar="TASK", callback=not_blank, help="What to do, in words.")],
    user: User,
    channel: Channel,
    key: Key = None,
) -> None:
    """Start a run as a person, from cron or another system.

    It prints the run's id and returns, and the answer comes in Slack. It needs the database and
    SLACK_BOT_TOKEN. Whoever can run this command can ask as anyone.

    With a used key it prints the first run's id, or fails if the task, the inputs or the channel differ.
    """
    _start(task, user, channel, key, lambda service, task: service.runs.start(task))


@app.command()
def do(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The playbook's name.")],
    user: User,
    channel: Channel,
    words: Annotated[list[str] | None, typer.Argument(metavar="KEY=VALUE", help="Its inputs.")] = None,
    key: Key = None,
) -> None:
    """Start a playbook as a person.

    It works as `sayso run` does.
    """
    inputs = dict(word.split("=", 1) for word in words or [] if "=" in word)
    if len(inputs) < len(words or []):
        raise ConfigError("Write each input once, as KEY=VALUE, with quotes around a value that has spaces.")
    _start("", user, channel, key, lambda service, task: service.playbooks.start(task, name, inputs))


@app.command()
def undo(run_id: Annotated[str, typer.Argument(metavar="RUN", help="The run's id.")], user: User) -> None:
    """Start the undo of a run, as a person.

    It prints the new run's id and returns. Its card and its answer come in Slack.
    """
    _start("", user, "", None, lambda service, task: service.undos.start(run_id, user, task.key, "cli"))


def _start(
    text: str, user: str, channel: str, key: str | None, start: Callable[[Service, Task], Started | Refused]
) -> None:
    task = Task(f"cli:{key or uuid.uuid4()}", user, text, "cli", channel)
    with configured(level="error") as settings, service_for_command(settings, use_redis=True) as service:
        if not look_up(service, user):
            fail(f"Nothing was started: {user} {NOT_FOUND}")
        result = start(service, task)
    if isinstance(result, Refused):
        fail(f"Nothing was started for {user}. {result.reason}")
    if not result.new:
        print("That key has started this run already, so nothing new was started.", file=sys.stderr)
    print(result.run_id)


def _new_name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", value):
        raise typer.BadParameter("give a name of letters, digits, _ and -, such as weekly-summary.")
    return value


@app.command()
def save(
    run_id: Annotated[str, typer.Argument(metavar="RUN", help="The run's id.")],
    name: Annotated[
        str, typer.Option("--as", metavar="NAME", callback=_new_name, help="The playbook's name.")
    ],
) -> None:
    """Write a run's script as a playbook.

    It prints the section to add to sayso.toml, and says what to look over.
    """
    relative = f"playbooks/{name}.py"
    with configured(level="error") as settings, current_database(settings) as db:
        require_audit_key(db)
        path = settings.directory / relative
        if path.exists() or name in settings.config.playbooks:
            raise ConfigError(f"There is a playbook named {name} already. Choose another name, or remove it.")
        draft = draft_from(db, run_id := filters.run_id(run_id))
        if isinstance(draft, Refused):
            fail(f"Nothing was saved. {draft.reason}")
        record_query(db, operator(), "cli", "save", run_id)
        try:
            path.parent.mkdir(exist_ok=True)
            path.write_text(draft.source, "utf-8")
        except OSError as error:
            raise ConfigError(f"{path} cannot be written: {error.strerror}.") from None
    description = textwrap.shorten(visible(draft.task), 150, placeholder="…")
    print(f"Wrote {relative}. Add this to sayso.toml, then run `sayso reload`:\n", file=sys.stderr)
    print(f'[playbooks.{name}]\nscript = "{relative}"\ndescription = {encode(description)}', flush=True)
    print(
        "\nLook it over first:",
        *(f"- {note}" for note in draft.notes + _NOTES_ON_EVERY_PLAYBOOK),
        sep="\n",
        file=sys.stderr,
    )
