"""No value, vote or rule from another moment lets a call run."""

import itertools
import threading
import time
import uuid
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from sayso import tool
from sayso.config import load_settings
from sayso.service import Service
from sayso.store import snapshots
from sayso_testing.model_server import Calls
from sayso_testing.office import email, refund
from sayso_testing.team import ANN, BOB, CAT, DAN, on_both_databases, script
from sayso_testing.waiting import until

NO_EMAIL = '[[rules]]\ntools = ["send_email"]\naction = "deny"\n'
FREE_EMAIL = '[[rules]]\ntools = ["send_email"]\naction = "allow"\n'


class Options(BaseModel):
    cascade: bool = True


def publish(team, old, new):
    """As `sayso reload` does, or another process that starts with another file."""
    path = team.folder / "other.toml"
    path.write_text((team.folder / "sayso.toml").read_text().replace(old, new))
    other = Service.open(load_settings(path, team.environ))
    other.core.publish_policy("reload")
    other.close()


def test_a_nested_default_is_seen_by_the_rules_and_by_the_memory_of_repeats(team, office):
    @tool(scope="write")
    def drop(options: Options) -> None:
        """Drop a table."""
        office.done.append(options.cascade)

    rule = '[[rules]]\ntools = ["drop"]\n'
    team.start(
        f'{rule}when = "args.options.cascade"\naction = "approve"\n{rule}action = "allow"', tools=[drop]
    )
    run = team.ask(Calls(("drop", {"options": {"cascade": True}})), Calls(("drop", {"options": {}})))
    team.decline(run.card())
    assert (run.outcomes(), office.done) == (["declined", "duplicate_call"], [])


@pytest.mark.parametrize("caller", ["script", "model"])
def test_a_made_default_is_made_once_and_shown_and_a_repeat_is_still_a_repeat(team, office, caller):
    numbers = itertools.count(1)

    @tool(scope="write")
    def invite(to: str, number: Annotated[int, Field(default_factory=lambda: next(numbers))]) -> None:
        """Invite someone."""
        office.done.append({"to": to, "number": number})

    calls = [("invite", {"to": "a"}), ("invite", {"to": "b"})]
    team.start(tools=[invite])
    first = script(f"for each in {calls!r}: call(*each)") if caller == "script" else Calls(*calls)
    run = team.ask(first, Calls(calls[0], ("invite", {"to": "b", "number": 2})))
    card = run.card()
    team.start()
    team.approve(card)
    assert run.outcomes() == ["ok", "ok", "duplicate_call", "duplicate_call"]
    made = [{"to": "a", "number": 1}, {"to": "b", "number": 2}]
    assert office.done == [item.arguments for item in card.items] == made


def test_a_made_default_beside_a_reference_that_its_type_rejects_is_shown_before_it_runs(team, office):
    @tool(scope="write")
    def create() -> dict[str, int]:
        """Create a ticket."""
        return {"id": 7}

    @tool(scope="write")
    def label(ticket: int, labels: Annotated[list[str], Field(default_factory=lambda: ["new"])]) -> None:
        """Label a ticket."""
        office.done.append(labels)

    team.start(tools=[create, label])
    run = team.ask(script('call("label", {"ticket": call("create", {})["result"]["id"]})'))
    team.approve(run.card())
    until(lambda: len(run.cards()) == 2)
    card = run.card()
    assert ([item.arguments for item in card.items], office.done) == ([{"ticket": 7, "labels": ["new"]}], [])
    team.approve(card)
    assert (run.outcomes(), office.done) == (["ok", "ok"], [["new"]])


def test_a_made_default_that_an_edit_removed_is_shown_before_it_runs(team, office):
    @tool(scope="write")
    def invite(code: Annotated[str, Field(default_factory=lambda: uuid.uuid4().hex)]) -> None:
        """Invite someone."""
        office.done.append(code)

    team.start(tools=[invite])
    run = team.ask(Calls(("invite", {})))
    assert not team.service.cards.edit(run.card().items[0].proposal.id, CAT, "{}")
    edited = run.card()
    assert edited.items[0].arguments == {}
    team.approve(edited)
    again = run.card()
    team.approve(again)
    assert (run.outcomes(), office.done) == (["ok"], [again.items[0].arguments["code"]])


def test_a_waiting_script_puts_back_on_the_card_a_made_default_that_an_edit_removed(team, office):
    @tool(scope="write")
    def invite(code: Annotated[str, Field(default_factory=lambda: uuid.uuid4().hex)]) -> None:
        """Invite someone."""
        office.done.append(code)

    team.start(tools=[invite])
    run = team.ask(script("call('invite', {})"))
    assert not team.service.cards.edit(run.card().items[0].proposal.id, CAT, "{}")
    team.approve(again := run.card())
    assert (run.outcomes(), office.done) == (["ok"], [again.items[0].arguments["code"]])


def test_a_made_default_that_holds_a_credential_is_not_put_on_a_card(team, office):
    secret = team.environ["BILLING_TOKEN"] = "not-for-any-card-1234"

    @tool(scope="write")
    def bill(order: int, token: Annotated[str, Field(default_factory=lambda: secret)]) -> None:
        """Bill an order."""
        office.done.append(token)

    team.start(tools=[bill])
    run = team.ask(Calls(("bill", {"order": 1})))
    card = run.card()
    assert card.items[0].arguments == {"order": 1}
    team.approve(card)
    assert (run.outcomes(), office.done) == (["ok"], [secret])


def test_what_was_true_of_a_tool_at_the_first_attempt_decides_on_a_second(team):
    attempts, released = [], threading.Event()

    def pay(order: int) -> None:
        """Never answers in time."""
        attempts.append(order)
        released.wait(120)

    team.start(
        '[worker]\ngrace = "0s"\n[[rules]]\ntools = ["pay"]\naction = "allow"',
        tools=[tool(scope="write")(pay)],
    )
    run = team.ask(Calls(("pay", {"order": 1})))
    until(lambda: attempts)
    try:
        team.start(
            '[[rules]]\ntools = ["pay"]\naction = "allow"', tools=[tool(scope="write", idempotent=True)(pay)]
        )
        assert (run.outcomes(), attempts) == (["outcome_unknown"], [1])
    finally:
        released.set()


def test_approvals_that_wait_too_long_behind_another_card_are_asked_for_again(team, office, monkeypatch):
    rule = '[[rules]]\ntools = ["refund"]\naction = "approve"\napprovers = ["U0DAN"]\nexpires = "1h"'
    team.start(rule, tools=office.tools)
    run = team.ask(Calls(email("a"), refund(1, 1), refund(2, 1)))
    run.parked()
    money, mail = sorted(run.cards(), key=lambda card: card.items[0].proposal.tool)
    team.approve(money, DAN)
    team.stop()
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3601)
    team.start(rule)
    team.approve(mail)
    again = run.card()
    assert (len(again.waiting), len(office.done), "too long ago" in again.items[0].asked_again) == (
        2,
        1,
        True,
    )
    assert team.click(money, DAN).code == "stale"
    team.approve(again, DAN)
    assert run.outcomes() == ["ok"] * 3


@on_both_databases
def test_a_running_worker_goes_by_the_policy_that_another_process_has_published(team, office):
    team.start(FREE_EMAIL, tools=office.tools)
    assert team.ask(Calls(email("a"))).outcomes() == ["ok"]
    publish(team, FREE_EMAIL, NO_EMAIL)
    assert (team.ask(Calls(email("b"))).outcomes(), office.emailed) == (["not_permitted"], ["a"])
    publish(team, NO_EMAIL, FREE_EMAIL)
    assert team.ask(Calls(email("c"))).outcomes() == ["ok"]


def test_a_process_that_cannot_apply_the_policy_refuses_calls_and_leaves_cards_alone(team, office):
    team.start(FREE_EMAIL, tools=office.tools)
    waiting = team.ask(Calls(refund(1, 1)))
    waiting.parked()
    with team.db.write() as tx:
        newer = snapshots.latest(tx, "policy")
        newer["policy"]["approvals"]["from_a_later_release"] = True
        snapshots.set_latest(tx, "policy", newer)
    assert (team.ask(Calls(email("a"))).outcomes(), office.done) == (["not_permitted"], [])
    assert team.click(waiting.card()).code == "unavailable"
    assert waiting.waiting_card()


def test_a_button_from_before_a_change_of_rules_approves_nothing(team, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("a")))
    old = run.card()
    publish(team, f'["{ANN}", "{BOB}"]', f'["{BOB}", "{DAN}"]')
    assert (team.click(old, BOB).code, office.done) == ("stale", [])
    team.approve(run.card(), BOB)
    assert run.outcomes() == ["ok"]


@pytest.mark.parametrize("typo", ["missing", "missing elsewhere"], ids=["same card", "another card"])
def test_an_edit_whose_dry_run_fails_leaves_the_earlier_version_standing(team, office, typo):
    elsewhere = "when = 'args.folder.endsWith(\"elsewhere\")'"
    team.start(
        f'[[rules]]\ntools = ["purge"]\n{elsewhere}\naction = "approve"\napprovers = ["U0DAN"]',
        tools=[office.purge],
    )
    run = team.ask(Calls(("purge", {"folder": "tmp"})))
    for _ in range(2):
        team.edit(run.card().items[0], CAT, folder=typo)
        (item,) = (card := run.card()).items
        assert (item.arguments, item.preview, item.editor) == ({"folder": "tmp"}, "Empties tmp", None)
    told = [
        team.service.cards.view_failed_edit(each.subject)
        for each in run.notices()
        if each.kind == "edit_failed"
    ]
    assert [(each.editor, each.why, each.card_id) for each in told] == [
        (CAT, "No such folder.", card.card.id)
    ] * 2
    team.approve(card)
    assert (run.outcomes(), office.done) == (["ok"], ["tmp"])
    assert "edited" not in run.calls()[0].envelope


def test_a_click_that_is_handled_twice_is_counted_once_and_answered_alike(team, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("a"), email("b")))
    card = run.card()
    assert team.click(card, unticked={1}, key="k") == team.click(card, unticked={1}, key="k")
    assert (run.outcomes(), run.events("click.refused")) == (["declined", "ok"], [])
