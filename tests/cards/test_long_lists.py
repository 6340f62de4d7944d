"""Long lists, from the script to the click."""

import csv
import io

import pytest

from sayso_bot.cards.review import pages
from sayso_testing.model_server import Calls
from sayso_testing.office import email
from sayso_testing.team import ANN, BOB, CAT, DAN, script
from sayso_testing.waiting import until

LIMITS = "[limits]\nscript_calls = 500\nrun_calls = 500\nrun_approvals = 500"
BOTH = 'approvers = ["U0ANN", "U0BOB"]\nchannel = "C0APPROVALS"'
TEMPLATED = """
terms = "Please pay it within a week, or reply and tell us what is wrong with it. " * 7
for n in range(40):
    name = ["Ada", "Ben", "Cleopatra", "Dev"][n % 4] + f" Smith{n}"
    body = f"Dear {name},\\n\\nOur records show that your latest invoice INV-{7000 + n} is overdue. {terms}"
    call("send_email", {"to": f"accounts{n}@example.com", "body": body + f"The sum is {n * 91.5:,.2f}."})
"""
IDS = "for n in range({}): call('send_email', {{'to': f'{{n:08x}}-5d1c-4b7e-9a03-2f6e8c41d7b9'}})"
LONG = "for n in range(12): call('send_email', {'to': f'p{n}', 'body': f'{n}x' * 2000})"


def untick(slack, user, number):
    box = next(each for each in slack.modal(user).inputs if str(number) in each.options)
    left = [value for value in box.value if value != str(number)]
    slack.click(user, slack.modal(user), "sayso_tick", left, block_id=box.block_id)


def test_forty_emails_from_one_template_take_one_click_on_the_card(desk, office):
    run, card = desk.ask(script(TEMPLATED))
    assert min(len(item.arguments["body"]) for item in run.card().items) >= 600
    assert card.plain.count("Our records show") == 1
    assert all(
        f"accounts{n}@example.com" in card.plain and f"INV-{7000 + n}" in card.plain for n in range(40)
    )
    desk.slack.click(ANN, card, "sayso_approve")
    assert run.outcomes() == ["ok"] * 40

    settled = desk.card_says(card, "Done: Send email × 40")
    assert "Only its approvers" in desk.open(DAN, settled, "sayso_csv").plain
    assert "in your direct messages" in desk.open(BOB, settled, "sayso_csv").plain
    (file,) = desk.slack.files()
    rows = list(csv.DictReader(io.StringIO(file.content.decode("utf-8-sig"))))
    assert [(row["status"], row["args.body"]) for row in rows] == [
        ("done", body) for _, _, body in office.done
    ]


def test_four_hundred_calls_that_differ_in_one_id_take_two_clicks(desk):
    run, card = desk.ask(script(IDS.format(400)), rules=LIMITS + "\n[approvals]\nquorum = 2\n" + BOTH)
    review = desk.open(ANN, card, "sayso_review")
    assert all(f"{n + 1}. {n:08x}-5d1c-4b7e-9a03-2f6e8c41d7b9" in str(review.blocks) for n in range(400))
    desk.slack.click(ANN, review, "sayso_approve")
    desk.modal_says(ANN, "You approved calls 1–400.")
    assert all(item.votes for item in run.card().items)


@pytest.mark.parametrize("untouched_come_back_empty", [False, True])
def test_review_counts_the_unticked_as_they_are_unticked(desk, untouched_come_back_empty):
    desk.slack.empty_untouched_inputs(untouched_come_back_empty)
    run, card = desk.ask(script(IDS.format(25)))
    assert "No call is unticked, of 25." in desk.open(ANN, card, "sayso_review").plain
    for number, count in ((2, "1 call"), (3, "2 calls"), (25, "3 calls")):
        untick(desk.slack, ANN, number)
        review = desk.modal_says(ANN, f"{count} unticked")
    assert "of 25: calls 2–3, 25 (00000001-5d1c" in review.plain
    desk.slack.click(ANN, review, "sayso_approve")
    assert [n for n, outcome in enumerate(run.outcomes(), 1) if outcome != "ok"] == [2, 3, 25]
    desk.card_says(card, "Declined: calls 2–3, 25")


def test_an_untick_that_never_reached_the_bot_still_counts(desk):
    run, card = desk.ask(Calls(*map(email, "abc")))
    review = desk.open(ANN, card, "sayso_review")
    desk.slack.fill(ANN, {review.inputs[1].block_id: []})
    desk.slack.click(ANN, review, "sayso_approve")
    assert run.outcomes() == ["ok", "declined", "ok"]


def test_review_keeps_its_ticks_and_its_page_unless_an_earlier_call_has_changed(desk):
    run, card = desk.ask(script(LONG))
    slack = desk.slack

    def edit_the_tenth(to, meanwhile=lambda: None):
        while "10. send_email" not in str(slack.modal(ANN).blocks):
            slack.submit(ANN)
        page = slack.modal(ANN).plain.splitlines()[0]
        slack.click(ANN, slack.modal(ANN), "sayso_edit", run.card().items[9].proposal.id)
        desk.modal_says(ANN, "The arguments of")
        meanwhile()
        slack.submit(ANN, {"to": to})
        return page

    review = desk.open(ANN, card, "sayso_review")
    slack.click(ANN, review, "sayso_tick", [], block_id=review.inputs[0].block_id)
    page = edit_the_tenth("zed")
    assert "Page 1 " not in page
    assert page in desk.modal_says(ANN, "to: zed").plain
    assert "1 call unticked" in slack.modal(ANN).plain

    edit_the_tenth("zoe", lambda: desk.team.edit(run.card().items[1], CAT, to="eve"))
    assert "Page 1 of" in desk.modal_says(ANN, "to: eve").plain


def test_approving_with_every_call_unticked_says_that_nothing_was_approved(desk):
    run, card = desk.ask(Calls(email("ada"), email("ben")))
    review = desk.open(ANN, card, "sayso_review")
    for box in review.inputs:
        desk.slack.click(ANN, desk.slack.modal(ANN), "sayso_tick", [], block_id=box.block_id)
    desk.slack.click(ANN, desk.slack.modal(ANN), "sayso_approve")
    until(lambda: "You approved nothing" in desk.slack.modal(ANN).plain, "the receipt")
    assert run.outcomes() == ["declined"] * 2


def test_a_short_list_can_be_had_as_a_csv_once_it_is_settled(desk):
    _, card = desk.ask(Calls(email("ada"), email("ben")))
    desk.slack.click(ANN, card, "sayso_approve")
    settled = desk.card_says(card, "Done: Send email × 2")
    assert "in your direct messages" in desk.open(BOB, settled, "sayso_csv").plain
    (file,) = desk.slack.files()
    assert b'"2","send_email","done","ben"' in file.content


def test_no_call_is_skipped_when_an_upgrade_puts_more_on_a_page(desk, monkeypatch):
    slack = desk.slack
    with monkeypatch.context() as older:
        older.setattr(pages, "_PASSAGES_PER_PAGE", 2)
        older.setattr(pages.Layouts, "of", lambda _, view: pages.Layout(view))
        _, card = desk.ask(script(LONG))
        desk.open(ANN, card, "sayso_review")
    slack.submit(ANN)
    assert "has changed since you saw it" in slack.modal(ANN).plain
    slack.submit(ANN)
    assert "Page 1 of" in slack.modal(ANN).plain


def test_an_edit_of_a_call_that_a_search_found_skips_no_page(desk):
    run, card = desk.ask(script(LONG))
    slack = desk.slack
    slack.click(ANN, desk.open(ANN, card, "sayso_review"), "sayso_search")
    desk.modal_says(ANN, "Search for")
    slack.submit(ANN, {"words": "p11"})
    slack.click(ANN, desk.modal_says(ANN, "1 of 12 calls has"), "sayso_edit")
    desk.modal_says(ANN, "The arguments of")
    slack.submit(ANN, {"to": "p11b"})
    slack.click(ANN, desk.modal_says(ANN, "to: p11b"), "sayso_end_search")
    assert "sayso_approve" not in desk.modal_says(ANN, "Page 1 of").action_ids
    assert run.card().items[11].arguments["to"] == "p11b"
