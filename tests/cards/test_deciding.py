"""Cards in Slack, from the real core through the real bot."""

from sayso_bot.cards.layout.messages import render_reminder
from sayso_playground.markup import nodes
from sayso_testing.model_server import Calls
from sayso_testing.office import email, refund
from sayso_testing.slack_team import on_both_transports
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN, script

TWO_OF = '[approvals]\napprovers = ["U0ANN", "U0BOB", "U0CAT"]\nchannel = "C0APPROVALS"\nquorum = 2\n'
LARGE = '[[rules]]\ntools = ["refund"]\nwhen = "args.amount > 500"\naction = "approve"\napprovers = ["U0DAN"]'
LOOP = "for n in range({}):\n    call('send_email', {{'to': f'p{{n}}@example.com', 'body': 'Same for all'}})"


def test_a_card_says_who_what_and_why_and_calls_only_its_approvers(desk):
    run, card = desk.ask(Calls(email("ada@example.com", body="Hi,\n\nBye")), rules=TWO_OF)
    for said in ("Cat", "Do the task", "Send one email.", "It changes something", "Hi,\n\nBye", "Expires"):
        assert said in card.plain
    assert card.live.mentions == {ANN, BOB}

    desk.slack.click(ANN, card, "sayso_approve")
    assert "Approved by @Ann Archer" in desk.card_says(card, "1 of 2 so far").plain
    reminder = render_reminder(run.card())
    assert "<@U0BOB>" in reminder.text
    assert "<@U0ANN>" not in str(reminder)

    desk.slack.click(BOB, card, "sayso_approve")
    settled = desk.card_says(card, "Done: Send email")
    assert "Approved by @Bob Baker" in settled.plain
    assert not settled.buttons


@on_both_transports
def test_a_refused_or_late_click_is_told_why_in_private(desk, office, transport, monkeypatch):
    monkeypatch.setattr("sayso_bot.slack.directory.LOOKUP_PAUSES", (0,))
    run, card = desk.ask(Calls(email("ada")), transport=transport)
    slack = desk.slack
    for user, why in ((DAN, "not one of"), (CAT, "started the run"), ("U0OUTSIDE", "another organisation")):
        slack.click(user, card, "sayso_approve")
        slack.told(user, why)
    slack.fail("users.info", "internal_error", times=100)
    slack.click(ANN, card, "sayso_approve")
    slack.told(ANN, "could not look you up")
    slack.heal()
    assert len(run.events("click.refused")) == 4
    assert "sayso_approve" in slack.latest(card).action_ids

    slack.click(ANN, card, "sayso_decline")
    desk.card_says(card, "Declined by @Ann Archer")
    slack.click(BOB, card, "sayso_approve")
    slack.told(BOB, "already declined by Ann Archer")
    assert run.outcomes() == ["declined"]
    assert not office.done


def test_backticks_and_disguised_links_are_shown_character_for_character(desk):
    body = "``` <https://a.example|Safe> <!channel> *x* &amp; `"
    _, card = desk.ask(Calls(email("ada\u202e", body=body)))
    assert body in card.plain
    assert "ada⟨U+202E⟩" in card.plain
    assert (card.live.mentions, card.live.links) == ({ANN, BOB}, set())


def test_an_argument_near_the_limit_is_whole_on_the_card_and_its_update_fits(desk):
    length = 6_600
    _, card = desk.ask(Calls(email("ada", body="§" * length)))
    assert card.plain.count("§") == length
    desk.slack.click(ANN, card, "sayso_approve")
    settled = desk.card_says(card, "Done: Send email")
    assert settled.plain.count("§") == length
    assert not settled.buttons


def test_a_reason_reaches_the_caller(desk):
    run, card = desk.ask(Calls(email("ada")))
    assert "Only its approvers" in desk.open(DAN, card, "sayso_request_changes").plain
    desk.open(ANN, card, "sayso_request_changes")
    desk.slack.submit(ANN, {"What should change?": "Wrong <!here> person", "Or decline": ["instead"]})
    assert "here" not in desk.card_says(card, "Wrong <!here> person").live.mentions
    run.ended()
    assert "Reason: Wrong <!here> person" in run.calls()[0].envelope["error"]["message"]


def test_only_those_concerned_may_open_review(desk):
    run, card = desk.ask(Calls(email("ada", body="secret " * 2000)))
    assert "sayso_approve" not in card.action_ids
    for user in (DAN, "U0OUTSIDE", "U0GUEST"):
        for action_id in ("sayso_review", "sayso_edit"):
            assert "Only its approvers" in (modal := desk.open(user, card, action_id)).plain
            assert "ada" not in modal.plain
    assert len(run.events("click.refused")) == 6
    for user, may_approve in ((CAT, False), (ADMIN, False), (ANN, True)):
        modal = desk.open(user, card, "sayso_review")
        assert modal.plain.count("secret") == 2000
        assert ("sayso_approve" in modal.action_ids) == may_approve


def test_an_approver_under_new_rules_may_open_review(desk):
    _, card = desk.ask(Calls(email("ada", body="x" * 9000)))
    desk.slack.stop_bots()
    desk.team.start('[approvals]\napprovers = ["U0DAN"]\nchannel = "C0APPROVALS"\n')
    desk.slack.start_bot()
    assert "sayso_approve" in desk.open(DAN, card, "sayso_review").action_ids


def test_a_review_opened_on_an_old_version_approves_nothing(desk, office):
    run, card = desk.ask(Calls(email("ada", body="x" * 30_000)))
    slack = desk.slack
    desk.open(ANN, card, "sayso_review")
    slack.submit(ANN)
    desk.open(BOB, card, "sayso_review")
    desk.team.edit(run.card().items[0], CAT, to="eve")

    slack.click(ANN, slack.modal(ANN), "sayso_approve")
    desk.modal_says(ANN, "has changed since you saw it")
    slack.submit(BOB)
    assert "has changed since you saw it" in slack.modal(BOB).plain
    assert not office.done
    assert not run.card().items[0].votes


def test_a_list_shows_shared_values_once_and_takes_one_click(desk, office):
    run, card = desk.ask(script(LOOP.format(12)))
    assert card.plain.count("Same for all") == 1
    assert all(f"p{number}@example.com" in card.plain for number in range(12))
    desk.slack.click(ANN, card, "sayso_approve")
    assert run.outcomes() == ["ok"] * 12
    assert [*desk.card_says(card, "Done: Send email × 12").action_ids] == ["sayso_csv"]
    assert len(office.emailed) == 12


def test_a_settled_list_says_what_became_of_each_call(desk):
    code = "for to in ('ada', 'bounce', 'cleo'):\n    if not call('send_email', {'to': to})['ok']: break"
    _, card = desk.ask(script(code))
    desk.slack.click(ANN, card, "sayso_approve")
    settled = desk.card_says(card, "Not needed · to: cleo").plain
    for said in ("Done · to: ada", "Failed · to: bounce", "Call 2: No such mailbox."):
        assert said in settled


def test_an_incomplete_list_says_so(desk):
    code = "for to in ('ada', 'ben'): call('send_email', {'to': to})\nraise ValueError"
    _, card = desk.ask(script(code))
    assert "More calls may follow, because" in card.plain


def test_a_card_warns_that_the_same_write_already_ran(desk):
    run, card = desk.ask(Calls(refund(1, 5)))
    assert "already ran" not in card.plain
    desk.slack.click(ANN, card, "sayso_approve")
    run.ended()
    desk.team.ask(Calls(refund(1, 5)))
    warned = desk.slack.message("This same call already ran")
    assert any(node.get("type") == "date" for node in nodes(warned.blocks))


def test_a_click_that_counts_for_part_of_a_list_says_why_not_the_rest(desk):
    run, card = desk.ask(Calls(refund(1, 5), refund(2, 900)))
    desk.slack.stop_bots()
    desk.team.start(LARGE)
    desk.slack.start_bot()
    card = desk.card_says(card, "Call 2: Needs approval from @Dan Diaz")
    desk.slack.click(ANN, card, "sayso_approve")
    assert desk.slack.told(ANN).plain.splitlines() == [
        "👍 You approved call 1.",
        "Call 2: You cannot decide this request: you are not one of its approvers.",
    ]

    desk.card_says(card, "Done: 1")
    desk.slack.click(DAN, card, "sayso_decline")
    desk.slack.told(DAN, "Call 1: This request was already approved by Ann Archer.")
    assert run.outcomes() == ["ok", "declined"]


def test_a_late_click_is_told_how_each_call_of_a_list_was_decided(desk):
    run, card = desk.ask(Calls(email("ada"), email("ben"), email("cleo")))
    desk.team.approve(run.card(), ANN, unticked=[3])
    run.ended()
    desk.slack.click(BOB, card, "sayso_decline")
    assert desk.slack.told(BOB).plain.replace(" Archer", "").splitlines() == [
        "Calls 1, 2: This request was already approved by Ann. It is too late to stop it.",
        "Call 3: This request was already declined by Ann.",
    ]


def test_a_cancelled_list_gives_one_reason_for_all_of_its_calls(desk):
    run, card = desk.ask(script(LOOP.format(3)))
    desk.slack.command(CAT, "C0SUPPORT", "/sayso", f"cancel {run.id}")
    assert "Call 1" not in desk.card_says(card, "cancelled the run").plain
