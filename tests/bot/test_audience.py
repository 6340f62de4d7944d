"""A call's text stays where its card was posted or, with no card, in its run's thread."""

import json
import random
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from sayso import ToolError, tool
from sayso.audit.reports import feed
from sayso.ledger.sealing import seal_all
from sayso.service.cards import Click
from sayso_playground import Channel
from sayso_testing.browser import browser_page
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.office import email, lookup, refund
from sayso_testing.screen import Screen
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN, script
from sayso_testing.waiting import until

IN_PRIVATE = '[[rules]]\ntools = ["set_salary"]\naction = "approve"\napprovers = ["U0BOB"]\nchannel = "{}"\n'
FREE_EMAILS = '[[rules]]\ntools = ["send_email"]\naction = "allow"\nany_target = true\n'
RAISE = """
changed = call("set_salary", {"person": "dana", "salary": 187654})["result"]
call("send_email", {"to": "payroll", "body": f"It is now {changed['salary']}"})
"""


@tool(scope="write")
def set_salary(person: str, salary: int) -> dict:
    """Set a salary."""
    return {"salary": salary}


def all_in(slack, channel):
    """Every message of the channel and of its threads, with its blocks."""
    return json.dumps([[each.text, each.blocks] for each in slack.messages() if each.channel == channel])


def test_a_private_result_that_fills_a_reference_stays_off_the_public_card(team, slack, office):
    team.start(IN_PRIVATE.format(slack.dm(BOB)), tools=[*office.tools, set_salary])
    slack.start_bot()
    run = team.ask(script(RAISE), channel=slack.dm(CAT))
    slack.click(BOB, slack.card(slack.dm(BOB)), "sayso_approve")
    slack.click(ANN, slack.card("C0APPROVALS"), "sayso_approve")
    run.ended()
    slack.settle()
    assert office.done == [("send_email", "payroll", "It is now 187654")]
    assert "187654" in all_in(slack, slack.dm(BOB))
    assert "salary from" in all_in(slack, "C0APPROVALS")
    assert "187654" not in all_in(slack, "C0APPROVALS")


def test_a_private_result_stays_off_the_public_card_of_an_undo(team, slack, office):
    retraction = """{ to = "args.to", body = "'Please ignore: ' + args.body" }"""
    undo = f'[tools.send_email]\nundo.tool = "send_email"\nundo.arguments = {retraction}\n'
    team.start(undo + IN_PRIVATE.format(slack.dm(BOB)), tools=[*office.tools, set_salary])
    slack.start_bot()
    run = team.ask(script(RAISE), channel=slack.dm(CAT))
    slack.click(BOB, slack.card(slack.dm(BOB)), "sayso_approve")
    slack.click(ANN, slack.card("C0APPROVALS"), "sayso_approve")
    run.ended()
    team.service.undos.start(run.id, CAT, "key")
    until(lambda: "Please ignore" in all_in(slack, "C0APPROVALS"), "the undo's card")
    assert "187654" not in all_in(slack, "C0APPROVALS")


@pytest.mark.parametrize("place", ["dm", "private channel"])
def test_the_unasked_steps_of_a_private_run_are_only_named_on_a_card(team, slack, office, place):
    team.start(FREE_EMAILS, tools=office.tools)
    slack.start_bot()
    slack.workspace.add(Channel("C0HR", "hr", {CAT, "U0SAYSO"}, is_private=True))
    steps = [email("bounce", body="Before"), refund(1, 5), email("ann", body="After")]
    team.ask(script(f"for each in {steps}: call(*each)"), channel=slack.dm(CAT) if place == "dm" else "C0HR")
    card = slack.card("C0APPROVALS").plain
    assert "send_email" in card
    assert [text for text in ("Before", "After", "No such mailbox") if text in card] == []


@pytest.mark.parametrize("value", ["Dana earns 187654", 187654.5, "Raised to\n187654"])
def test_a_private_result_that_is_asked_about_with_its_real_value_shows_only_in_review(
    team, slack, office, value
):
    @tool(scope="write")
    def set_salary(person: str, salary: int) -> dict:
        """Set a salary."""
        return {"salary": value}

    team.start(IN_PRIVATE.format(slack.dm(BOB)), tools=[*office.tools, set_salary])
    slack.start_bot()
    run = team.ask(script(RAISE), channel=slack.dm(CAT))
    slack.click(ANN, slack.card("C0APPROVALS"), "sayso_approve")
    slack.click(BOB, slack.card(slack.dm(BOB)), "sayso_approve")
    card = slack.message("A private result is masked here")
    assert "sayso_approve" not in card.action_ids
    slack.click(ANN, card, "sayso_review")
    until(lambda: (window := slack.modal(ANN)) and "187654" in window.plain, "the real value")
    team.approve(run.card())
    run.ended()
    slack.settle()
    assert office.done == [("send_email", "payroll", f"It is now {value}")]
    assert "187654" not in all_in(slack, "C0APPROVALS")


def drawn(seed):
    """A private call, and two emails after it that use its result. Each ending comes up in turn."""
    chance = random.Random(seed)
    fields = ("argument", "dry run", "fact", "title", "result", "key", "error", "reason")
    marks = {field: f"mark{chance.getrandbits(48):x}" for field in fields}
    return SimpleNamespace(
        marks=marks,
        ending=("ran", "failed", "ran", "unknown", "ran", "declined", "ran", "sent back")[seed % 8],
        result=chance.choice(["{}", "not an id: {}"]).format(marks["result"]),
        emails=chance.choice(["", FREE_EMAILS]),
        email_fails=chance.choice([None, ToolError, ToolError, ConnectionError]),
    )


@pytest.mark.parametrize("seed", range(8))
def test_no_field_of_a_private_call_reaches_another_channel_prompt_or_the_feed(team, slack, office, seed):
    marks, ending = (case := drawn(seed)).marks, case.ending

    @tool(scope="write", preview=lambda person: marks["dry run"])
    def set_salary(person: str) -> dict:
        """Set a salary."""
        if ending != "ran":
            raise (ToolError if ending == "failed" else ConnectionError)(marks["error"])
        return {"id": case.result, marks["key"]: 1}

    @tool(scope="write")
    def send_email(to: str, body: str) -> str:
        """Send one email."""
        if case.email_fails and to == "payroll":
            raise case.email_fails(f"Could not send {body}")
        return f"Sent {body}"

    office.data = {"file": marks["fact"]}
    facts = '[facts.file]\ntools = ["set_salary"]\nread = "lookup"\narguments = { key = "\'file\'" }\n'
    facts += f'show = {{ File = "facts.file" }}\n[tools.set_salary]\ntitle = "\'{marks["title"]}\'"\n'
    rules = IN_PRIVATE.format(slack.dm(BOB)) + case.emails + facts
    team.start(rules, tools=[office.tools[0], send_email, set_salary])
    slack.start_bot()
    code = f"""
made = call("set_salary", {{"person": "{marks["argument"]}"}})
for to in ("payroll", "audit"):
    call("send_email", {{"to": to, "body": f"See {{made['result']['id']}}" if made["ok"] else "No"}})
"""
    run = team.ask(script(code), script('call("send_email", {"to": "hr", "body": "Over"})'), Say("Done."))
    slack.card(slack.dm(BOB))
    while card := until(lambda: run.waiting_card() or run.row.ended_at) and run.waiting_card():
        slack.settle()
        is_no = card.items[0].proposal.tool == "set_salary" and ending in ("declined", "sent back")
        reason = marks["reason"] if is_no else ""
        team.service.cards.decide(
            Click(card.ticket, BOB, not is_no, reason, changes=is_no and ending == "sent back")
        )
    slack.settle()
    asked = len(team.model.requests)
    for reader in (DAN, ADMIN):
        team.ask(Say("Nothing."), user=reader, thread_ts=run.row.thread_ts).ended()
    team.model.brain = playing(Say("Here is my answer."))
    for public in [each for each in slack.messages("C0APPROVALS") if not each.thread_ts][:1]:
        slack.say(ANN, public.channel, "@Sayso what is this for?", public.ts)
        slack.message("Here is my answer.")
    for reader in (DAN, ANN):
        slack.open_home(reader)
    seal_all(team.db)
    elsewhere = {
        place: json.dumps([call.args for call in slack.calls if call.args.get("channel") == place])
        for place in ("C0SUPPORT", "C0APPROVALS")
    } | {
        "prompts": json.dumps([request.body for request in team.model.requests[asked:]]),
        "home": until(lambda: slack.home(DAN)).plain + until(lambda: slack.home(ANN)).plain,
        "feed": json.dumps(list(feed.all_after(team.db, None))),
    }
    shown = ("argument", "dry run", "fact", "title")
    assert all(marks[field] in all_in(slack, slack.dm(BOB)) for field in shown)
    assert run.id in elsewhere["prompts"]
    assert "Done." in elsewhere["C0SUPPORT"]
    assert [
        (field, place) for field in marks for place in elsewhere if marks[field] in elsewhere[place]
    ] == []


def test_result_keys_reach_only_the_prompts_of_the_person_whose_calls_gave_them(team, office):
    office.data = {key: {"dana_kowalski": key} for key in "ab"}
    team.start(tools=office.tools)
    team.ask(Calls(lookup("a"), lookup("b"))).ended()
    for user, is_told in ((DAN, False), (CAT, True)):
        team.ask(Say("Hello."), user=user).ended()
        assert ("dana_kowalski" in json.dumps(team.model.requests[-1].body)) is is_told


FORTY = """
for n in range(40):
    call("send_email", {"to": "bounce" if n in (7, 19) else f"person{n}", "body": f"Notice {n}"})
call("refund", {"order": 4821, "amount": 5})
"""


@pytest.fixture
def record(team, slack, office):
    team.start(FREE_EMAILS, tools=office.tools)
    slack.start_bot()
    team.model.brain = playing(script(FORTY), Say("I sent the notices."))
    slack.command(CAT, "C0SUPPORT", "/sayso", "Send the notices")
    slack.card()
    team.decline(slack.runs()[0].card())
    return slack.message("Sayso's record: 38 changes made")


def test_the_record_of_38_writes_has_counts_what_went_wrong_and_a_link_to_the_card(record):
    assert record.plain.splitlines()[1:6] == [
        "send_email: 38 made, 2 failed",
        "refund: 1 declined",
        "Failed: send_email to: bounce, body: Notice 7 (No such mailbox.)",
        "Failed: send_email to: bounce, body: Notice 19 (No such mailbox.)",
        "The card",
    ]
    assert "archives/C0APPROVALS/" in json.dumps(record.blocks)


def test_details_opens_only_for_those_who_may_see_the_calls(slack, record):
    slack.click(CAT, record, "sayso_details")
    until(lambda: (window := slack.modal(CAT)) and "person0" in window.plain)
    slack.click(DAN, record, "sayso_details")
    until(
        lambda: (
            "not yours" in "".join(each.plain for each in [*slack.ephemerals(DAN), slack.modal(DAN)] if each)
        )
    )


def test_the_record_fits_a_desktop_and_a_phone(slack, record):
    with browser_page() as page:
        screen = Screen(page, slack)
        for name, width in (("desktop", 1200), ("phone", 390)):
            page.set_viewport_size({"width": width, "height": 800})
            page.goto(f"{slack.url}?user={CAT}&channel=C0SUPPORT")
            page.get_by_text("replies").first.click()
            details = page.get_by_role("button", name="Details", exact=True)
            details.scroll_into_view_if_needed()
            expect(details).to_be_in_viewport(ratio=1)
            screen.shows(page.locator("body"), "38 made, 2 failed", f"record-{name}")
