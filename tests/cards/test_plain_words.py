"""A card says what will happen in words that need no manual."""

import csv
import io

import pytest

from sayso.config import ConfigError
from sayso.service.card_views import Status
from sayso_bot.cards.layout import summary
from sayso_bot.cards.layout.messages import render_card
from sayso_bot.cards.review.spreadsheet import as_csv
from sayso_playground.markup import nodes
from sayso_testing.bank import FACTS, Bank, pay
from sayso_testing.card_views import LINKS, view_of, words_of
from sayso_testing.model_server import Calls
from sayso_testing.office import email, refund
from sayso_testing.team import ANN, BOB, CAT, DAN
from sayso_testing.waiting import until

ROLES = """
[[rules]]
tools = ["refund"]
action = "approve"
require = [{ approvers = ["U0ANN", "U0DAN"] }, { approvers = ["U0ANN", "U0BOB"] }]
"""


def lead(*calls, unticked=(), **options):
    return words_of(list(summary.lines(view_of(*calls, **options), unticked)))


def card_of(*calls):
    return render_card(view_of(*calls), LINKS).blocks


@pytest.mark.parametrize(
    ("amounts", "total"),
    [
        ([{"amount": 0.1}, {"amount": 0.2}], "amount 0.30 in all"),
        ([{"body": {"amount": "1000.50"}}, {"body": {"amount": 2}}], "amount 1,002.50 in all"),
        ([{"amount": 5, "currency": each} for each in ("eur", "USD", "EUR")], "10 EUR and 5 USD in all"),
        ([{"amount": "$5"}, {"amount": "€7"}], "5 $ and 7 € in all"),
        ([{"amount": 900}, {"amount": -900}], "900 and -900 in all"),
    ],
)
def test_amounts_are_added_up_within_one_currency_and_sign(amounts, total):
    assert total in lead(*amounts)


@pytest.mark.parametrize("odd", [{"amount": "a lot"}, {}, {"amount": 1, "currency": "A", "to_currency": "B"}])
def test_there_is_no_total_unless_every_amount_can_be_read(odd):
    assert "in all" not in lead({"amount": 5}, odd)


def test_a_total_leaves_out_calls_that_do_not_go_ahead():
    calls = [{"to": to, "amount": 10} for to in "ab"]
    assert lead(*calls, unticked={1}) == "Send email × 1 of 2: b · amount 10"
    assert lead(*calls, statuses=[Status.DONE, Status.FAILED]) == "Send email × 1 of 2: a · amount 10"


@pytest.mark.parametrize("count", [2, 4])
def test_titles_that_share_a_word_have_no_gaps(count):
    titles = ["Data loss in export", "Slow export of invoices", "The export button is grey", "Fix export"]
    shown = words_of(card_of(*({"title": title} for title in titles[:count])))
    assert "⟦" not in shown
    assert all(title in shown for title in titles[:count])


def test_three_calls_from_one_template_are_written_out():
    body = "Your contract has ended, so please check before you reply to ticket "
    assert words_of(card_of(*({"body": f"{body}{n}"} for n in range(3)))).count(body) == 3


def test_a_dry_run_has_no_gaps_however_alike_the_calls():
    view = view_of(*({"id": n} for n in range(6)))
    for n, item in enumerate(view.items):
        item.proposal.preview = "its digest"
        object.__setattr__(item, "preview", f"Updates 1 row in orders.\n\nUpdate id {n}\n  status: a → b")
    assert words_of(render_card(view, LINKS).blocks).count("status: a → b") == 6


def test_rows_fit_a_phone():
    calls = [
        {"to": f"accounts{n}@example.com", "invoice": f"INV-700{n}", "name": f"Ada {n}"} for n in range(5)
    ]
    (table,) = (
        words_of(node) for node in nodes(card_of(*calls)) if node.get("type") == "rich_text_preformatted"
    )
    assert max(map(len, table.split("\n"))) <= 38


def test_dates_in_the_csv_are_as_written():
    text = as_csv(view_of({"due": "2027-01-31", "at": "31/1/2027 09:00"})).decode("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(text))
    assert (row["args.due"], row["args.at"]) == ("2027-01-31", "31/1/2027 09:00")


def test_a_rules_why_takes_the_place_of_its_condition(desk):
    rule = '[[rules]]\ntools = ["refund"]\nwhen = "args.amount > 1"\naction = "approve"\nwhy = "It is a lot."'
    _, card = desk.ask(Calls(refund(1, 50)), rules=rule)
    assert ("needs approval: It is a lot." in card.plain, "args.amount" in card.plain) == (True, False)


def test_a_call_runs_under_the_title_that_its_card_led_with(desk):
    title = """[tools.refund]\ntitle = "'Give back order ' + string(args.order)" """
    run, card = desk.ask(Calls(refund(7, 50)), rules=title)
    assert card.plain.splitlines()[1] == "Give back order 7"
    desk.slack.click(ANN, card, "sayso_approve")
    assert run.outcomes() == ["ok"]


def test_a_call_whose_title_has_changed_is_asked_about_again(desk):
    bank = Bank()
    unshown = "\n".join(line for line in FACTS.splitlines() if not line.startswith("show"))
    title = """\n[tools.pay]\ntitle = "'Pay into ' + facts.vendor.account" """
    _, card = desk.ask(Calls(pay("acme", 5)), rules=unshown + title, tools=bank.tools)
    bank.vendors["acme"]["account"] = "DE99"
    desk.slack.click(ANN, card, "sayso_approve")
    assert "sayso_approve" in desk.slack.message('"Pay into DE11" → "Pay into DE99"').action_ids


def test_a_title_that_cannot_be_computed_stops_nothing(desk):
    run, card = desk.ask(Calls(refund(7, 50)), rules='[tools.refund]\ntitle = "args.missing"')
    desk.slack.click(ANN, card, "sayso_approve")
    assert run.outcomes() == ["ok"]


def test_a_title_that_is_not_an_expression_is_refused_by_its_key(team):
    with pytest.raises(ConfigError, match=r'tools\."refund"\.title'):
        team.start('[tools.refund]\ntitle = "Give it back"')


def test_each_edit_is_credited_to_its_author(desk):
    run, card = desk.ask(Calls(refund(1, 50)))
    desk.team.edit(run.card().items[0], CAT, order=2)
    desk.team.edit(run.card().items[0], ANN, amount=40)
    shown = desk.card_says(card, "amount was 50").plain
    assert "Edited by Cat: order was 1" in shown
    assert "Edited by Ann: amount was 50" in shown


def test_a_card_names_everyone_whose_click_would_finish_it(desk):
    run, card = desk.ask(Calls(refund(1, 50)), rules=ROLES)
    desk.slack.click(ANN, card, "sayso_approve")
    card = desk.card_says(card, "@Dan Diaz can also give it")
    assert "needs @Bob Baker" in card.plain
    desk.slack.click(DAN, card, "sayso_approve")
    assert run.outcomes() == ["ok"]


@pytest.fixture
def held(desk):
    run, card = desk.ask(Calls(*map(email, ["ada", "bounce", "cy"])))
    desk.slack.click(ANN, card, "sayso_approve")
    return run, desk.slack.message("Carry on?")


def test_a_hold_says_which_call_went_wrong(held):
    assert "Call 2, send_email, did not go through" in held[1].plain
    assert "Failed: call 2 (bounce)" in held[1].plain


def test_a_hold_can_be_answered_on_home_by_those_who_approved(desk, held):
    slack = desk.slack
    for user in (ANN, BOB):
        slack.open_home(user)
    assert "sayso_carry_on" not in until(lambda: slack.home(BOB), "Home").action_ids
    slack.click(ANN, until(lambda: slack.home(ANN), "Home"), "sayso_carry_on")
    assert held[0].outcomes() == ["ok", "tool_failed", "ok"]


def test_a_receipt_names_the_calls_of_a_long_card(desk):
    run, card = desk.ask(Calls(*(email(f"person{n}") for n in range(1, 16))))
    desk.team.service.cards.set_ticks(run.card().ticket, BOB, {9: False})
    desk.slack.click(ANN, card, "sayso_approve")
    desk.slack.told(ANN, "Call 9 (person9) was left out")


def test_a_long_description_ends_with_a_whole_sentence():
    card = render_card(view_of({"to": "a"}, words="Sends it. " + "Advice for a model " * 9), LINKS).blocks
    assert "send_email: Sends it." in [node.get("text") for node in nodes(card)]


def test_a_card_speaks_of_order_only_if_it_lists_its_calls_out_of_order():
    alike, odd = [{"to": f"p{number}@example.com"} for number in range(4)], {"cc": "q@example.com"}
    assert "in the order of" not in words_of(card_of(*alike, odd))
    assert "in the order of" in words_of(card_of(*alike[:2], odd, *alike[2:]))
