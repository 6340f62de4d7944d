"""What an earlier release stored still opens, and its waiting approvals still work.

Each release that adds a revision adds a folder to `released/`: its database on SQLite and on PostgreSQL, what
Slack showed at that moment, and the plugin and policy in use. `released/record.py` writes them.
"""

import contextlib
import json
import re
import runpy
import sqlite3
import time
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import psycopg
import pytest
import sqlalchemy as sa

from sayso import tool
from sayso.audit.integrity.verify import verify
from sayso.config import Settings, parse_config
from sayso.policy.evidence import Source
from sayso.runs import triggers
from sayso.service.gateway import Submission
from sayso.store.ids import new_id
from sayso.store.tables import Run, asked_schedules
from sayso.tools.definition import host_of
from sayso.tools.own import ACTIVATE_TOOLS, ASK_USER, RUN_SCRIPT
from sayso.tools.python.functions import as_tool
from sayso.tools.registry import Registry
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.playbooks import scheduled_runs
from sayso_testing.slack_team import slack  # noqa: F401
from sayso_testing.team import ADMIN, ANN, BOB, CAT, RunHandle, on_both_empty_databases
from sayso_testing.timed_undos import end_of
from sayso_testing.waiting import until

RELEASED = Path(__file__).with_name("released")
RELEASES = sorted(path.parent for path in RELEASED.glob("*/policy.toml"))
DUMPS = sorted(RELEASED.glob("*.sql"))
AUDIT_KEY = "example-audit-key-of-the-released-databases"
TRIGGER_SECRET = "example-secret-of-the-trigger"
CLICKED = [("send_email", "clicked", "Hello"), ("send_email", "ticked", "Hello")]
"""What two clicks approve that the release had stored and not yet handled. One of them unticks a call."""


def releases(chosen):
    return pytest.mark.parametrize("upgrade", chosen, ids=lambda path: path.name, indirect=True)


before_2_0, since_1_1, since_2_0 = releases(RELEASES[:2]), releases(RELEASES[1:]), releases(RELEASES[2:])


class Upgrade:
    """Today's bot and worker, on a release's database and with its messages still in Slack."""

    def __init__(self, folder, team, playground):
        self.team, self.slack = team, playground
        url = team.environ["DATABASE_URL"]
        kind = "sqlite" if url.startswith("sqlite") else "postgresql"
        self._load(url, (folder / f"{kind}.sql").read_text("utf-8"))
        self._saved = json.loads((folder / f"{kind}.slack.json").read_text("utf-8"))
        self._messages = {each["ts"]: self._restore(each) for each in self._saved["messages"]}
        plugin = runpy.run_path(str(folder / "example_tools.py"), run_name="example_tools")
        self.done, self.done_when_due = plugin["DONE"], plugin.get("DONE_WHEN_DUE")
        team.environ |= {"SAYSO_AUDIT_KEY": AUDIT_KEY, "DISK_HOOK": TRIGGER_SECRET}
        team.start((folder / "policy.toml").read_text("utf-8"), tools=plugin["TOOLS"])
        playground.expect_refusal("not_found")  # The window of a stored click has been closed since.
        playground.start_bot()
        assert self.run("clicked").outcomes() == ["declined", "ok"]
        assert self.run("clicked on the card").outcomes() == ["ok"]
        assert sorted(self.newly_done()) == CLICKED
        if "timed" in self._saved["runs"]:  # What fell due during the stop must not race with the test.
            for run in (self.run("asleep"), self.run("busy"), self.timed_undo()):
                run.ended()

    def _load(self, url, dump):
        """An upgrade finds its database in place. With the dump's own stamp, this would be a restore."""
        dump = dump.replace("https://slack.example/", self.slack.url)
        is_sqlite = url.startswith("sqlite")
        if re.search(r"^CREATE TABLE (public\.)?stamps ", dump, re.MULTILINE):
            counter = "SELECT * FROM pragma_schema_version" if is_sqlite else "txid_current() % 4294967296"
            dump += f"UPDATE stamps SET value = ({counter});"
        if is_sqlite:
            with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as stored:
                stored.executescript(dump)
        else:
            with psycopg.connect(url) as stored:
                stored.execute(dump)

    def _restore(self, saved):
        """The playground has no public way to post under a given timestamp. No bot is connected yet."""
        state = self.slack._state
        posted = state.post(saved["channel"], saved, user=saved["user"])
        state.messages[saved["ts"]] = replace(state.messages.pop(posted.ts), id=saved["ts"])
        return state.messages[saved["ts"]]

    def run(self, name):
        return RunHandle(self.team, self._saved["runs"][name])

    def timed_undo(self):
        return RunHandle(self.team, until(lambda: end_of(self.team, self.run("timed")).undo_run, "the undo"))

    def card(self, name):
        """As the release posted it, whatever today's bot has made of it since."""
        return self._messages[self._saved["cards"][name]]

    def card_before_edit(self):
        return replace(self.card("edited"), blocks=self._saved["card_before_edit"]["blocks"])

    def status(self, name):
        return self._messages[self.run(name).row.thread_ts]

    def window(self, name):
        """Put back a modal that somebody had open."""
        saved, state = self._saved["modals"][name], self.slack._state
        view = self.slack._call(lambda: state.push_modal(saved["user"], saved["view"]))
        state.entered[view.user, view.id] = {
            (block, action): value for block, action, value in saved["entered"]
        }
        return view

    def approve(self, name, user=ANN):
        assert self.slack.click(user, self.card(name), "sayso_approve").ok
        return self.run(name).outcomes()

    def tick_everything(self, name, user):
        """Take back the unticks that the release had stored."""
        card = self.run(name).card()
        self.team.service.cards.set_ticks(card.ticket, user, dict.fromkeys(card.unticked, True))

    def newly_done(self):
        done, self.done[:] = list(self.done), []
        return done

    def assert_verifies(self):
        self.slack.settle()
        assert self.newly_done() == []
        assert self.team.db.audit_key
        report = verify(self.team.db)
        assert report.intact, report
        assert report.runs >= len(self._saved["runs"])


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def upgrade(request, team, slack):  # noqa: F811
    return Upgrade(request.param, team, slack)


@on_both_empty_databases
def test_old_approve_buttons_run_exactly_the_calls_that_were_shown(upgrade):
    playground = upgrade.slack
    assert upgrade.approve("half-voted", BOB) == ["ok"]
    assert upgrade.newly_done() == [("pay", 900)]

    upgrade.tick_everything("script", BOB)
    if "Approve ticked calls" in upgrade.card("script").plain:  # Since 2.0.0, the card shows Bob's untick.
        outcomes, shown = ["ok", "declined", "ok", "ok"], "b"
    else:
        outcomes, shown = ["ok"] * 4, "ab"
    assert upgrade.approve("script") == outcomes
    assert upgrade.newly_done() == [*(("send_email", to, "Hello") for to in shown), ("note", "after")]

    playground.click(BOB, upgrade.card_before_edit(), "sayso_approve")
    playground.told(BOB, "changed")
    assert upgrade.newly_done() == []
    assert upgrade.approve("edited", BOB) == ["ok"]
    assert upgrade.newly_done() == [("send_email", "edited", "Hello")]

    assert upgrade.approve("direct") == ["ok"]
    playground.click(BOB, upgrade.card("direct"), "sayso_approve")
    playground.settle()
    assert upgrade.newly_done() == [("send_email", "direct", "Hello")]

    # Of 500, 200 is spent and 250 is held by a waiting call.
    assert upgrade.team.ask(Calls(("refund", {"amount": 51}))).outcomes() == ["not_permitted"]
    assert upgrade.approve("held") == ["ok"]
    assert upgrade.newly_done() == [("refund", 250)]
    assert upgrade.team.ask(Calls(("refund", {"amount": 50}))).card()

    playground.settle()
    for name in ("half-voted", "script", "edited", "direct", "held"):
        assert len(upgrade.run(name).cards()) == 1
        assert "sayso_approve" not in playground.latest(upgrade.card(name)).action_ids
    upgrade.assert_verifies()


@on_both_empty_databases
def test_an_edit_that_was_waiting_needs_a_second_person(upgrade):
    upgrade.slack.click(ANN, upgrade.card("edited"), "sayso_approve")
    until(lambda: "a second approval" in upgrade.slack.latest(upgrade.card("edited")).plain, "the card")
    assert upgrade.approve("edited", upgrade.run("edited").row.requester) == ["ok"]


@on_both_empty_databases
@since_1_1
def test_a_decline_on_a_card_from_before_an_old_edit_spares_the_edited_call(upgrade):
    upgrade.slack.click(BOB, upgrade.card_before_edit(), "sayso_decline")
    upgrade.slack.told(BOB, "has been edited since you saw it")


@on_both_empty_databases
@pytest.mark.parametrize("upgrade", [RELEASED / "1.1.0"], indirect=True)
def test_an_old_button_does_not_override_an_untick_that_was_private(upgrade):
    upgrade.slack.click(ANN, upgrade.card("script"), "sayso_approve")
    upgrade.slack.told(ANN, "Call 1 was left out: unticked by Bob")


@on_both_empty_databases
@before_2_0
def test_a_window_that_was_open_during_the_upgrade_does_nothing_until_it_is_opened_again(upgrade):
    playground = upgrade.slack

    def is_turned_away(user):
        until(lambda: "open it again" in playground.modal(user).plain, "the window to say so")
        playground.close_modal(user)

    playground.click(BOB, upgrade.window("review"), "sayso_approve")
    is_turned_away(BOB)
    for window, typed in [("edit", {"to": "another"}), ("reason", {"reason": "Too late"})]:
        upgrade.window(window)
        playground.submit(ANN, typed)
        is_turned_away(ANN)
    upgrade.assert_verifies()

    upgrade.tick_everything("script", BOB)
    assert upgrade.approve("script") == ["ok"] * 4
    assert upgrade.approve("edited", BOB) == upgrade.approve("direct") == ["ok"]
    assert upgrade.newly_done()[-1] == ("send_email", "direct", "Hello")


@on_both_empty_databases
def test_old_questions_buttons_and_undelivered_messages_carry_on(upgrade):
    playground = upgrade.slack
    playground.message("The unposted answer.")
    playground.click(ANN, playground.message("to: unposted", "C0APPROVALS"), "sayso_approve")
    assert upgrade.run("unposted").outcomes() == ["ok"]
    assert upgrade.newly_done() == [("send_email", "unposted", "Hello")]

    playground.say(CAT, "C0SUPPORT", "Order 7", upgrade.status("question").ts)
    assert upgrade.run("question").outcomes() == ["ok"]
    assert "Order 7" in json.dumps(upgrade.run("question").calls()[0].envelope)

    with_words = {"sayso_decline_reason", "sayso_request_changes"} & {*upgrade.card("held").action_ids}
    for action, name in [
        ("sayso_review", "unshown defaults"),
        ("sayso_edit", "held"),
        (min(with_words), "held"),
    ]:
        playground.click(ANN, upgrade.card(name), action)
        until(lambda: (window := playground.modal(ANN)) and window.inputs, f"the window of {action}")
        playground.close_modal(ANN)

    playground.click(BOB, upgrade.card("half-voted"), "sayso_decline")
    assert upgrade.run("half-voted").outcomes() == ["declined"]
    playground.click(ADMIN, upgrade.status("held"), "sayso_cancel")
    upgrade.run("held").ended()
    assert upgrade.run("held").row.state == "cancelled"
    upgrade.assert_verifies()


@on_both_empty_databases
@since_1_1
def test_chains_holds_roles_freezes_playbooks_and_tokens_carry_on(upgrade):
    assert upgrade.approve("chain") == ["ok", "ok"]
    assert upgrade.newly_done() == [
        ("open_ticket", "Export fails"),
        ("send_email", "owner", "See https://tickets.example.com/7"),
    ]

    assert upgrade.slack.click(ANN, upgrade.card("carry on"), "sayso_carry_on").ok
    assert upgrade.run("carry on").outcomes() == ["tool_failed", "ok"]
    assert upgrade.newly_done() == [("send_email", "next", "Hello")]

    assert upgrade.approve("roles", BOB) == ["ok"]
    assert upgrade.newly_done() == [("credit", 7, 30)]

    # The playbook is no longer configured. Its run has kept the source, the inputs and the file.
    assert upgrade.approve("playbook") == ["ok"]
    assert upgrade.newly_done() == [("send_email", "late", "Overdue")]

    gateway = upgrade.team.service.gateway
    retry = Submission("send_email", '{"to": "outside"}', "deploy-1")
    token = gateway.authenticate("sayso_example").token
    assert gateway.submit(token, retry, new_id("run")).id == upgrade.run("outside").id
    assert upgrade.approve("outside") == ["ok"]
    assert upgrade.newly_done() == [("send_email", "outside", "Hello")]

    upgrade.team.service.on_call.thaw(ADMIN)
    assert upgrade.run("frozen").outcomes() == ["ok"]
    assert upgrade.newly_done() == [("archive", "old")]
    upgrade.assert_verifies()


@on_both_empty_databases
@releases([path for path in RELEASES if path.name == version("sayso")])
def test_a_window_that_was_open_during_a_restart_still_works(upgrade):
    upgrade.window("edit")
    upgrade.slack.submit(ANN, {"to": "another"})
    until(lambda: "to: another" in upgrade.slack.latest(upgrade.card("edited")).plain, "the edit")

    upgrade.window("reason")
    upgrade.slack.submit(ANN, {"What should change?": "Too late"})
    assert upgrade.run("direct").outcomes() == ["changes_requested"]

    upgrade.slack.click(BOB, upgrade.window("review"), "sayso_approve")
    assert upgrade.run("script").outcomes() == ["ok", "declined", "ok", "ok"]
    assert upgrade.newly_done() == [("send_email", "b", "Hello"), ("note", "after")]
    upgrade.assert_verifies()


@on_both_empty_databases
@since_2_0
def test_a_sleep_a_busy_write_and_a_timed_undo_go_on_once_with_no_new_card(upgrade):
    asleep, busy, undo = upgrade.run("asleep"), upgrade.run("busy"), upgrade.timed_undo()
    assert (asleep.outcomes(), asleep.printed(), len(asleep.cards())) == (["ok", "ok"], "40\n", 1)
    assert (busy.outcomes(), len(busy.cards())) == (["ok"], 1)
    assert (undo.outcomes(), undo.cards()) == (["ok"], [])
    assert sorted(upgrade.done_when_due) == [
        ("export", "sales"),
        ("remove_member", "gus"),
        ("set_banner", "Up"),
    ]
    upgrade.assert_verifies()


@on_both_empty_databases
@since_2_0
def test_a_posted_undo_button_and_an_undos_card_put_back_what_was_there(upgrade):
    assert upgrade.approve("undo", BOB) == ["ok"]
    assert upgrade.newly_done() == [("set_status", "fay", "active")]

    upgrade.slack.click(ANN, upgrade.card("undoable"), "sayso_undo")
    undo = until(
        lambda: [run for run in upgrade.slack.runs() if run.row.undoes == upgrade.run("undoable").id]
    )[0]
    undo.card()
    upgrade.slack.settle()
    upgrade.slack.click(BOB, upgrade.slack.card(), "sayso_approve")
    assert undo.outcomes() == ["ok"]
    assert upgrade.newly_done() == [("set_status", "eve", "active")]
    upgrade.assert_verifies()


@on_both_empty_databases
@since_2_0
def test_cards_of_a_revision_an_origin_and_a_secret_run_what_they_showed(upgrade):
    assert upgrade.run("revised").card().revision.difference.removed
    assert upgrade.approve("revised") == ["changes_requested", "ok", "ok"]
    assert upgrade.newly_done() == [("send_email", "us", "Hello"), ("send_email", "uk", "Hello")]

    (item,) = upgrade.run("origin").card().items
    doubts = [(each.argument, each.source, each.tool) for each in item.facts.origins if not each.vouched]
    assert doubts == [("to", Source.TEXT, "read_ticket")]
    assert upgrade.approve("origin") == ["ok", "ok"]
    assert upgrade.newly_done() == [("send_invoice", "pat@outside.example")]

    upgrade.team.model.brain = playing(Say("It is now example-password."))
    assert upgrade.approve("secret") == ["ok"]
    assert upgrade.newly_done() == [("reset", "dana", "example-password")]
    upgrade.slack.message("It is now [secret value].", "C0SUPPORT")
    assert "example-password" not in json.dumps(
        [[each.text, each.blocks] for each in upgrade.slack.messages()]
    )
    upgrade.assert_verifies()


@on_both_empty_databases
@since_2_0
def test_a_schedule_that_was_asked_for_and_a_webhook_each_start_one_run(upgrade):
    team = upgrade.team
    again = triggers.Webhook("disk", b'{"host": "db2"}', TRIGGER_SECRET, "", "delivery-1")
    started = triggers.fire(team.core, triggers.verify(team.core, again))
    assert (started.run_id, started.new) == (upgrade.run("webhook").id, False)
    assert upgrade.approve("webhook") == ["ok"]
    assert upgrade.newly_done() == [("send_email", "webhook", "Hello")]

    team.model.brain = playing(Say("No tickets are open."))
    team.set_person(CAT, "member")  # A schedule waits until the bot has looked its person up.
    with team.db.write() as tx:
        tx.execute(sa.update(asked_schedules).values(next_at=time.time() - 1))
    upgrade.slack.message("No tickets are open.", "C0SUPPORT")
    (run,) = [each.row for each in scheduled_runs(team)]
    with team.db.read() as tx:
        task = tx.payload(run.id, run.task)
    assert (run.requester, task, run.task_confirmed) == (CAT, "Email Ann the open tickets", True)
    upgrade.assert_verifies()


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)
def test_a_script_that_was_waiting_goes_on_with_the_calls_that_were_shown(team, office, dump):
    with contextlib.closing(sqlite3.connect(team.folder / "sayso.db")) as stored:
        stored.executescript(dump.read_text("utf-8"))
    # The policy that the dump was written under. Another would revise the card.
    policy = '[approvals]\napprovers = ["U0ANN"]\nchannel = "C0APPROVALS"\nexpires = "35000d"'
    # An approval is bound to its tool's module, which had this name.
    with mock.patch("sayso_testing.team.as_tool", partial(as_tool, target="plugin:support.office")):
        team.start(policy, tools=office.tools)
    with team.db.read() as tx:
        (run,) = [RunHandle(team, row.id) for row in tx.where(Run, state="waiting")]
    card = run.card()
    team.approve(card)
    assert (run.outcomes(), len(run.cards()), office.reads) == (["ok"] * 4, 1, ["b"])
    assert office.done == [("send_email", *item.arguments.values()) for item in card.items]
    assert verify(team.db).intact


BUILT_INS = """
slack_post = { channels = ["C0SUPPORT"] }
email = { host = "smtp.example.com", sender = "sayso@example.com" }

[http.close]
description = "Close a ticket."
method = "POST"
url = "https://example.com/t/{id}"
scope = "write"
schema = { type = "object", properties = { id = { type = "string" } }, required = ["id"] }
"""
RELEASED_DIGESTS = {
    "post_to_slack": "0b16664cd336c0cf9fe15a2fe3af552d3665cd78b717309a1585fa67388cd09b",
    "send_email": "8858c07f8725edbeb66c80a82161cd7acbbb3d084d80996eb027f73947282867",
    "close": "c73a05a8f1400ccbb4827c1cba23af38bb6f83559a60e016b1a341e0f63a5df2",
    "run_script": "4cf24fd49ed779d6581025597964981e33c020dabe60c6ab7c0464f0cd2040f7",
    "ask_user": "2498e8b6a9d4673e9b2e68e76d27c94a32e86c71c4194351c914818cf1c45798",
    "activate_tools": "18a19bc53251346e758c975f5045f97185812eea283e9f3aee2a213b513e1767",
}
"""What 1.0.0 bound approvals to, under that configuration. With another digest, people are asked again."""


def test_approvals_of_saysos_own_tools_are_bound_to_what_they_were(tmp_path):
    config = parse_config('approvals = { approvers = ["requester"] }' + BUILT_INS)
    with contextlib.closing(
        Registry.load(Settings(config, tmp_path, {"SLACK_BOT_TOKEN": "xoxb-example"}))
    ) as tools:
        specs = [*(each.spec for each in tools.tools().values()), RUN_SCRIPT, ASK_USER, ACTIVATE_TOOLS]
        assert not any(each.make_defaults for each in tools.tools().values()), "Old cards showed no defaults."
    assert {spec.name: spec.digest for spec in specs} == RELEASED_DIGESTS


def test_a_post_that_waited_from_before_it_had_a_format_runs_on_its_posted_button(team, slack):  # noqa: F811
    channel = {"type": "string", "enum": ["C0SUPPORT"]}
    schema = {
        "type": "object",
        "properties": {"channel": channel, "text": {"type": "string", "minLength": 1, "maxLength": 4000}},
        "required": ["channel", "text"],
        "additionalProperties": False,
    }

    @tool(scope="write", schema=schema)
    def post_to_slack(channel: str, text: str) -> None:
        """As 1.0.0 declared it."""

    team.environ |= slack.environment()
    target = f"slack:{host_of(team.environ['SLACK_API_URL'])}"
    with mock.patch("sayso_testing.team.as_tool", partial(as_tool, target=target)):
        team.start(tools=[post_to_slack])
    slack.start_bot()
    run = team.ask(Calls(("post_to_slack", {"channel": "C0SUPPORT", "text": "We are *back*"})))
    card = slack.card()
    team.start('[slack_post]\nchannels = ["C0SUPPORT"]', tools=())
    slack.click(ANN, card, "sayso_approve")
    until(lambda: run.row.ended_at or len(run.cards()) > 1)
    assert len(run.cards()) == 1
    assert run.outcomes() == ["ok"]
    assert "We are *back*" in [message.plain for message in slack.messages("C0SUPPORT")]


@on_both_empty_databases
@pytest.mark.parametrize("upgrade", [RELEASED / "1.0.0"], ids=["1.0.0"], indirect=True)
def test_an_old_card_approves_no_default_that_it_did_not_show(upgrade):
    playground, run = upgrade.slack, upgrade.run("unshown defaults")
    playground.click(ANN, upgrade.card("unshown defaults"), "sayso_approve")
    for shown, call in [("cascade", ("delete", True)), ("all@example.com", ("announce", "all@example.com"))]:
        card = playground.message(shown, "C0APPROVALS")
        assert call not in upgrade.done
        playground.click(ANN, card, "sayso_approve")
    assert run.outcomes() == ["ok", "ok"]
    assert upgrade.newly_done() == [("delete", True), ("announce", "all@example.com")]
    upgrade.assert_verifies()


@on_both_empty_databases
def test_what_a_release_spent_still_counts_once_the_rule_is_renamed(upgrade):
    policy = (upgrade.team.folder / "sayso.toml").read_text()
    renamed = policy[policy.index("[approvals]") :].replace("budget =", 'name = "refunds"\nbudget =')
    upgrade.team.start(renamed)
    refused = upgrade.team.ask(Calls(("refund", {"amount": 51})))
    assert refused.outcomes() == ["not_permitted"]
    assert "past the budget" in refused.calls()[0].envelope["error"]["message"]
