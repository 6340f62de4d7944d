"""Writes a release's databases with today's bot and worker. Pytest collects it only when it is named.

Copy the last release's plugin and policy into a new folder, add cases for what is new, and run:

    RELEASE=2.0.0 .venv/bin/pytest tests/store/released/record.py
"""

import contextlib
import json
import os
import re
import runpy
import socket
import sqlite3
import subprocess
from pathlib import Path
from unittest import mock

from sayso.runs import triggers
from sayso.service.gateway import Submission
from sayso.store.ids import new_id
from sayso_bot.queues.inbox import Inbox
from sayso_testing.api import create_token
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.playbooks import playbook
from sayso_testing.slack_team import slack  # noqa: F401
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN, on_both_empty_databases, script
from sayso_testing.waiting import until

ENVIRON = {
    "SAYSO_AUDIT_KEY": "example-audit-key-of-the-released-databases",
    "DISK_HOOK": "example-secret-of-the-trigger",
}
CHASE = "for row in rows(attachments[0]):\n    call('send_email', {'to': row['to'], 'body': inputs['body']})"


def call(tool, **arguments):
    return Calls((tool, arguments))


def emails(*everyone, before="", after=""):
    return script(f"{before}for to in {[*everyone]}: call('send_email', {{'to': to}}){after}")


class Recording:
    """Acts as people in Slack, and keeps each case's run and card under its name."""

    def __init__(self, team, playground):
        self.team, self.slack = team, playground
        self.runs, self.cards, self.modals = {}, {}, {}
        self.card_before_edit = None

    def start(self, name, act, *turns):
        """`act` starts one run, whose model plays the turns."""
        self.team.model.brain = playing(*turns, Say("Done."))
        known = {run.id for run in self.slack.runs()}
        act()
        (self.runs[name],) = until(lambda: [run for run in self.slack.runs() if run.id not in known], name)
        return self.runs[name]

    def ask(self, name, user, *turns, text=None):
        return self.start(name, lambda: self.slack.command(user, "C0SUPPORT", "/sayso", text or name), *turns)

    def keep_card(self, name):
        self.runs[name].card()
        self.slack.settle()
        self.cards[name] = self.slack.card()
        return self.cards[name]

    def card(self, name, user, *turns):
        self.ask(name, user, *turns)
        return self.keep_card(name)

    def approved(self, name, user, *turns):
        self.slack.click(ANN, self.card(name, user, *turns), "sayso_approve")
        self.slack.settle()
        return self.runs[name]

    def open(self, user, card, action):
        self.slack.click(user, card, action)
        return until(lambda: (window := self.slack.modal(user)) and window.inputs and window, action)

    def untick(self, user, card, place):
        review = self.open(user, card, "sayso_review")
        self.slack.click(user, review, "sayso_tick", [], block_id=review.inputs[place].block_id)
        self.slack.settle()

    def keep_window(self, name, user):
        view = self.slack.modal(user)
        entered = self.slack._state.entered.get((user, view.id), {})
        values = [[*where, value] for where, value in entered.items()]
        self.modals[name] = {"user": user, "view": view.definition, "entered": values}
        self.slack.close_modal(user)

    def shown(self):
        def saved(message):
            fields = ("ts", "channel", "user", "text", "blocks", "thread_ts", "metadata")
            return {name: value for name in fields if (value := getattr(message, name))}

        return {
            "runs": {name: run.id for name, run in self.runs.items()},
            "cards": {name: card.ts for name, card in self.cards.items()},
            "card_before_edit": saved(self.card_before_edit),
            "modals": self.modals,
            "messages": [*map(saved, self.slack.messages())],
        }


def a_playbook(cases):
    task, files = '@Sayso do chase body="Overdue"', {"owners.csv": b"to,days\nlate,31\n"}
    cases.start("playbook", lambda: cases.slack.say(DAN, "C0SUPPORT", task, files=files))
    cases.keep_card("playbook")


def cards_and_windows(cases):
    playground = cases.slack
    cases.approved("spent", CAT, call("refund", amount=200)).ended()
    cases.card("held", DAN, call("refund", amount=250))
    cases.approved("half-voted", ADMIN, call("pay", amount=900))

    before, after = "call('note', {'text': 'before'})\n", "\ncall('note', {'text': 'after'})"
    cases.untick(BOB, cases.card("script", CAT, emails("a", "b", before=before, after=after)), 0)
    cases.keep_window("review", BOB)

    cases.open(ANN, cases.card("direct", DAN, call("send_email", to="direct")), "sayso_request_changes")
    cases.keep_window("reason", ANN)

    cases.card_before_edit = cases.card("edited", ADMIN, call("send_email", to="typo"))
    cases.open(ANN, cases.card_before_edit, "sayso_edit")
    playground.submit(ANN, {"to": "edited"})
    playground.message("to: edited")
    cases.open(ANN, cases.keep_card("edited"), "sayso_edit")
    cases.keep_window("edit", ANN)

    cases.ask("question", CAT, call("ask_user", question="Which order?"))
    playground.message("Which order?")
    cases.card("unshown defaults", DAN, Calls(("delete", {"options": {}}), ("announce", {"audience": {}})))


def chains_holds_roles_freezes_and_tokens(cases):
    service = cases.team.service
    ticket = "url = call('open_ticket', {'title': 'Export fails'})['result']['url']\n"
    cases.card("chain", ADMIN, script(ticket + "call('send_email', {'to': 'owner', 'body': f'See {url}'})"))
    cases.approved("carry on", CAT, emails("bounce", "next"))
    cases.cards["carry on"] = cases.slack.card(action_id="sayso_carry_on")
    cases.approved("roles", DAN, call("credit", order=7, amount=30))

    assert not service.on_call.freeze("archive", ADMIN)
    frozen = cases.ask("frozen", ADMIN, call("archive", name="old"), text="Archive old")
    until(lambda: frozen.row.held, "the freeze to hold it")

    with mock.patch("sayso.runs.drivers.outside.tokens.secrets", token_hex=lambda _: "example"):
        token = service.gateway.authenticate(create_token(cases.team)).token
    submission = Submission("send_email", '{"to": "outside"}', "deploy-1")
    cases.start("outside", lambda: service.gateway.submit(token, submission, new_id("run")))
    cases.keep_card("outside")


def undos_revisions_origins_secrets_schedules_and_webhooks(cases):
    playground, core = cases.slack, cases.team.core
    for name, user in [("undoable", "eve"), ("being undone", "fay")]:
        cases.approved(name, CAT, call("set_status", user=user, status="suspended")).ended()
    playground.settle()
    done = playground.latest(cases.cards["being undone"])
    cases.start("undo", lambda: playground.click(ANN, done, "sayso_undo"))
    cases.keep_card("undo")

    first = cases.card("revised", DAN, emails("us", "eu"), emails("us", "uk"))
    cases.open(ANN, first, "sayso_request_changes")
    playground.submit(ANN, {"What should change?": "The UK in place of the EU"})
    playground.message("Revised.")
    cases.keep_card("revised")
    cases.cards["sent back"] = first

    cases.card("origin", ADMIN, call("read_ticket", number=1), call("send_invoice", to="pat@outside.example"))
    cases.card("secret", DAN, call("reset", user="dana", value="example-password"))

    asking = call("schedule_task", task="Email Ann the open tickets", at="2099-01-02T09:00")
    playground.click(CAT, cases.card("schedule", CAT, asking), "sayso_approve")
    assert cases.runs["schedule"].outcomes() == ["ok"]

    webhook = triggers.Webhook("disk", b'{"host": "db1"}', ENVIRON["DISK_HOOK"], "", "delivery-1")
    verified = triggers.verify(core, webhook)
    cases.start("webhook", lambda: triggers.fire(core, verified), call("send_email", to="webhook"))
    cases.keep_card("webhook")


def waits_for_a_time(cases):
    """Each is due 40 seconds from now. The worker must have stopped by then."""
    banner = "call('set_banner', {'text': 'Down'})\ntime.sleep(40)\ncall('set_banner', {'text': 'Up'})"
    for name, turn in [
        ("asleep", script(f"import time\n{banner}\nprint(round(time.monotonic()))")),
        ("busy", call("export", report="sales")),
    ]:
        run = cases.approved(name, ADMIN, turn)
        until(lambda run=run: run.row.waiting_until, "the run to wait")
    cases.approved("timed", CAT, call("add_member", user="gus")).ended()


def unhandled_clicks_and_unposted_messages(cases):
    playground, team = cases.slack, cases.team
    playground.settle()
    with mock.patch.object(Inbox, "_due", return_value=[]):
        playground.click(ANN, playground.modal(ANN), "sayso_approve")
        playground.click(BOB, cases.cards["clicked on the card"], "sayso_approve")
        playground.stop_bots()
    cases.runs["unposted"] = team.ask(call("send_email", to="unposted"), text="unposted")
    cases.runs["unposted"].card()
    cases.runs["answered"] = team.ask(Say("The unposted answer."), user=DAN, text="answered")
    cases.runs["answered"].ended()


def dump(url):
    if url.startswith("sqlite"):
        with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as stored:
            return "\n".join(stored.iterdump())
    command = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
    lines = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout.splitlines()
    # What is left needs no psql, and suits any version of the server.
    return "\n".join(line for line in lines if line and not line.startswith(("--", "\\", "SET ", "SELECT ")))


@on_both_empty_databases
def test_record(team, slack):  # noqa: F811
    release, url = os.environ["RELEASE"], team.environ["DATABASE_URL"]
    folder, kind = Path(__file__).with_name(release), "sqlite" if url.startswith("sqlite") else "postgresql"
    assert not (folder / f"{kind}.sql").exists(), "A release's databases are written once."
    plugin = runpy.run_path(str(folder / "example_tools.py"), run_name="example_tools")
    plugin["STATUS"].update(eve="active", fay="active")
    plugin["BUSY"].add("sales")
    policy, cases = (folder / "policy.toml").read_text("utf-8"), Recording(team, slack)
    team.environ |= ENVIRON

    chase = playbook(team.folder, CHASE, 'schema.properties.body.type = "string"')
    team.start(policy + chase, tools=plugin["TOOLS"])
    slack.start_bot()
    a_playbook(cases)
    team.start(policy)
    cards_and_windows(cases)
    chains_holds_roles_freezes_and_tokens(cases)
    undos_revisions_origins_secrets_schedules_and_webhooks(cases)
    cases.card("clicked on the card", DAN, call("send_email", to="clicked"))
    cases.untick(ANN, cases.card("clicked", CAT, emails("unticked", "ticked")), 0)
    waits_for_a_time(cases)
    unhandled_clicks_and_unposted_messages(cases)
    team.stop()
    assert plugin["DONE_WHEN_DUE"] == [("set_banner", "Down"), ("add_member", "gus")]
    assert not any(run.row.lease for run in cases.runs.values())

    about = f"Example data: what Slack showed when {release} stopped. Never edit this file."
    heading = f"-- Example data: a database as {release} left it, with work waiting. Never edit this file."
    shown = json.dumps({"about": about} | cases.shown(), separators=(",", ":"))
    files = {f"{kind}.sql": f"{heading}\n{dump(url)}\n", f"{kind}.slack.json": f"{shown}\n"}
    for name, text in files.items():
        (folder / name).write_text(text.replace(slack.url, "https://slack.example/"), "utf-8")
    local = map(re.escape, [str(team.folder), str(Path.cwd()), socket.gethostname(), "localhost"])
    of_this_machine = re.compile(rf"(?<!\w)({'|'.join(local)}|127\.0\.0\.1:[1-9]\d*)\b")
    for name in files:
        found = of_this_machine.findall((folder / name).read_text("utf-8"))
        assert not found, f"Do not keep {name}."
