"""A SQL change is shown before and after, and can be undone, with no settings."""

import uuid

import pytest

from sayso.store.tables import payloads
from sayso.tools.sql.sqlite import Sqlite
from sayso_bot.cards.layout import calls
from sayso_bot.cards.layout.undo import in_brief
from sayso_testing.model_server import Calls
from sayso_testing.sql_shop import NO_SETTINGS, on_both, on_postgres
from sayso_testing.team import CAT, RunHandle
from sayso_testing.waiting import until

CLOSE = "UPDATE orders SET status = 'closed' WHERE id = 1"
ALLOWED = '[[rules]]\ntools = ["shop_change"]\naction = "allow"\n'


@pytest.fixture
def ask(team, shop):
    def ask(*statements, toml=""):
        team.environ |= shop.environ
        team.start(NO_SETTINGS + toml)
        return team.ask(Calls(*(("shop_change", {"sql": sql}) for sql in statements)))

    return ask


def said(card):
    entries = calls.Calls.on(card).entries.values()
    return "\n".join(str(text) for entry in entries for text in entry.shown.values())


def undo(team, run):
    run.ended()
    return RunHandle(team, team.service.undos.start(run.id, CAT, uuid.uuid4().hex).run_id)


def next_card(run, card):
    return until(lambda: (new := run.waiting_card()) and new.ticket != card.ticket and new, "a new card")


@on_both
def test_a_change_is_shown_made_and_undone(team, shop, ask):
    before = shop.contents()
    run = ask(f"{CLOSE}; DELETE FROM orders WHERE id = 3; INSERT INTO orders (status) VALUES ('new')")
    card = run.card()
    assert 'status: "open" → "closed"' in said(card)
    assert in_brief(card) == ["Can be undone."]
    team.approve(card)
    back = undo(team, run)
    assert shop.statuses() == ["closed", "open", "new"]
    assert 'status: "closed" → "open"' in said(back.card())
    team.approve(back.card())
    assert (back.ended().job.ending, shop.contents()) == ("done", before)


@on_both
def test_a_change_that_a_rule_allows_can_be_undone(team, shop, ask):
    before = shop.contents()
    run = ask(CLOSE, "DELETE FROM orders WHERE id = 3", toml=ALLOWED)
    assert run.outcomes() == ["ok", "ok"]
    assert (undo(team, run).ended().job.ending, shop.contents()) == ("done", before)


@pytest.mark.parametrize(
    "statements",
    [
        ["UPDATE orders SET total = 1 WHERE id = 3", "DELETE FROM orders WHERE id = 3"],
        ["INSERT INTO orders (id, status) VALUES (9, 'new')", "UPDATE orders SET total = 1 WHERE id = 9"],
    ],
)
def test_two_changes_to_one_row_take_one_card_each_way(team, shop, ask, statements):
    before = shop.contents()
    run = ask(*statements)
    assert "an earlier call may change the same rows" in said(run.card())
    team.approve(run.card())
    team.approve((back := undo(team, run)).card())
    assert (back.ended().job.ending, shop.contents()) == ("done", before)


@on_postgres
def test_a_change_that_cannot_be_tried_says_why_and_can_still_be_made_and_undone(team, shop, ask):
    shop.add_trigger("UPDATE", "NOTIFY orders")
    card = (run := ask(CLOSE)).card()
    assert "could not be read: orders has a trigger" in said(card)
    assert "known only once it has run" in in_brief(card)[0]
    team.approve(card)
    team.approve((back := undo(team, run)).card())
    assert (back.ended().job.ending, shop.statuses()[0]) == ("done", "open")


def test_a_change_that_needs_an_earlier_call_takes_no_second_card(team, ask):
    run = ask("INSERT INTO orders (id, status) VALUES (9, 'new')", "INSERT INTO lines VALUES (9, 'pen')")
    assert "could not be read: FOREIGN KEY" in said(run.card())
    team.approve(run.card())
    assert (run.outcomes(), len(run.cards())) == (["ok", "ok"], 1)


def test_no_row_is_shown_for_someone_who_may_not_query(ask):
    card = ask(CLOSE, toml=f'[[rules]]\ntools = ["shop_query"]\nusers = ["{CAT}"]\naction = "deny"').card()
    assert "could not be read: the rules" in said(card)
    assert "open" not in said(card)


def test_a_row_that_has_changed_is_asked_about_again(team, shop, ask):
    card = (run := ask(CLOSE)).card()
    shop.run("UPDATE orders SET status = 'paid' WHERE id = 1")
    team.approve(card)
    (differs,) = next_card(run, card).items[0].differs
    assert (differs.new, shop.statuses()[0]) == (['status: "paid" → "closed"'], "paid")


def test_a_row_that_changes_at_the_last_moment_is_not_overwritten(team, shop, ask, monkeypatch):
    changing = Sqlite.changing

    def racing(self, sql, *, commit):
        if commit:
            with changing(self, "UPDATE orders SET status = 'paid' WHERE id = 1", commit=True):
                pass
        return changing(self, sql, commit=commit)

    monkeypatch.setattr(Sqlite, "changing", racing)
    team.approve(card := (run := ask(CLOSE)).card())
    assert '"paid" → "closed"' in said(next_card(run, card))
    assert shop.statuses()[0] == "paid"


def test_an_approval_that_was_waiting_with_no_dry_run_resumes(team, shop, ask):
    card = (run := ask(CLOSE, toml="dry_run = false")).card()
    assert not card.items[0].facts.earlier
    team.start(NO_SETTINGS)
    team.approve(card)
    assert (run.outcomes(), len(run.cards()), shop.statuses()[0]) == (["ok"], 1, "closed")


def test_a_change_that_could_not_be_undone_is_not_given_an_end(shop, ask):
    run = ask("DELETE FROM orders WHERE id = 1", toml=f'{ALLOWED}undo_after = "1h"')
    assert (run.outcomes(), len(shop.statuses())) == (["not_permitted"], 3)


@pytest.mark.parametrize(
    ("column", "toml"),
    [("api_key", ""), ("password_hash", "dry_run = true"), ("ssn", '[tools.shop_change]\nsecret = ["ssn"]')],
)
def test_a_secret_column_is_on_no_card(team, shop, ask, column, toml):
    shop.run(f"ALTER TABLE orders ADD {column} text DEFAULT 'example-value'")
    card = (run := ask("DELETE FROM orders WHERE id = 3", toml=toml)).card()
    assert f"{column}: [secret]" in said(card)
    assert "example-value" not in said(card)
    assert card.items[0].no_undo == f"its undo would show {column}, which is secret"
    team.approve(card)
    back = undo(team, run)
    assert ([each.reason for each in back.ended().job.left], back.cards()) == (["cannot"], [])


@pytest.mark.parametrize("toml", ["", "dry_run = true"])
def test_deleted_rows_are_masked_on_an_undos_card_for_other_approvers(team, shop, ask, toml):
    shop.run("UPDATE orders SET seen = 'in confidence'")
    rule = '[[rules]]\ntools = ["shop_change"]\naction = "approve"\nchannel = "C0PRIVATE"\n'
    run = ask("DELETE FROM orders WHERE id = 3", toml=f"{toml}\n{rule}when = \"args.sql.startsWith('D')\"")
    team.approve(run.card())
    card = undo(team, run).card()
    assert "in confidence" not in repr(card)
    assert (said(card), card.hides_result) == ("[secret sql]\n[secret rows]", True)


def test_a_secret_column_does_not_stop_the_undo_of_another(team, shop, ask):
    shop.run("ALTER TABLE orders ADD api_key text DEFAULT 'example-value'")
    team.approve((run := ask(CLOSE)).card())
    card = (back := undo(team, run)).card()
    assert "example-value" not in said(card)
    team.approve(card)
    assert back.ended().job.ending == "done"


def stored(team):
    """Every payload, which is where the audit log keeps arguments and results."""
    with team.db.read() as tx:
        return repr(tx.fetch(payloads.select(), {}))


@on_both
def test_a_secret_column_is_in_no_result_of_a_change_or_of_its_undo(team, shop, ask):
    for column in ("password_hash", "api_key", "ssn"):
        shop.run(f"ALTER TABLE orders ADD {column} text DEFAULT 'example-value'")
    before = shop.contents()
    paid = "UPDATE orders SET status = 'paid' WHERE id = 1"
    run = ask(CLOSE, paid, toml=f'{ALLOWED}[tools.shop_change]\nsecret = ["ssn"]')
    assert run.outcomes() == ["ok", "ok"]
    assert (undo(team, run).ended().job.ending, shop.contents()) == ("done", before)
    for text in (stored(team), repr(team.model.requests)):
        assert "[secret]" in text
        assert "example-value" not in text


@on_both
def test_a_secret_column_of_a_row_that_changes_indirectly_is_in_no_result(team, shop, ask):
    shop.run("ALTER TABLE lines ADD api_key text DEFAULT 'example-value'")
    assert ask("DELETE FROM orders WHERE id = 1", toml=ALLOWED).outcomes() == ["ok"]
    assert ("[secret]" in stored(team), "example-value" in stored(team)) == (True, False)


def test_an_undo_does_not_read_a_secret_that_was_filled_in_since(team, shop, ask):
    shop.run("ALTER TABLE orders ADD api_key text")
    (run := ask(CLOSE, toml=ALLOWED)).ended()
    shop.run("UPDATE orders SET api_key = 'example-value'")
    undo(team, run).ended()
    assert (shop.statuses()[0], "example-value" in stored(team)) == ("open", False)


@on_postgres
def test_a_broken_constraint_puts_no_secret_column_on_a_card(team, shop, ask):
    shop.run("ALTER TABLE orders ADD api_key text DEFAULT 'example-value'")
    card = (run := ask("UPDATE orders SET status = NULL WHERE id = 1")).card()
    assert "not-null" in said(card)
    team.approve(card)
    assert run.outcomes() == ["tool_failed"]
    assert "example-value" not in repr([card, run.cards()])


@pytest.mark.parametrize("toml", ["", "dry_run = true"])
def test_a_column_is_secret_from_the_reload_that_says_so(team, shop, ask, toml):
    ask(CLOSE, toml=toml).card()
    team.configure(f'{NO_SETTINGS}{toml}\n[tools.shop_change]\nsecret = ["seen"]')
    team.core.publish_policy("reload")
    card = (run := team.ask(Calls(("shop_change", {"sql": "DELETE FROM orders WHERE id = 3"})))).card()
    assert "seen: [secret]" in said(card)
    team.approve(card)
    assert [each.reason for each in undo(team, run).ended().job.left] == ["cannot"]


@on_both
@pytest.mark.parametrize("also", ["", ", updated_at = current_timestamp", ", updated_at = '2021-01-01'"])
def test_a_table_that_keeps_updated_at_is_shown_and_undone_with_one_card_each_way(team, shop, ask, also):
    shop.stamp_updates()
    card = (run := ask(CLOSE.replace(" WHERE", f"{also} WHERE"))).card()
    assert 'status: "open" → "closed"' in said(card)
    assert in_brief(card) == ["Can be undone."]
    team.approve(card)
    card = (back := undo(team, run)).card()
    assert 'status: "closed" → "open"' in said(card)
    team.approve(card)
    assert (back.ended().job.ending, shop.statuses()[0]) == ("done", "open")


@pytest.mark.parametrize(
    ("toml", "when"),
    [("", "args.sql.startsWith('D')"), ("dry_run = true\n", "preview.operation == 'delete'")],
)
def test_a_step_that_a_rule_allows_shows_its_rows(ask, toml, when):
    toml += f'{ALLOWED}when = "{when}"\nany_target = true'
    (step,) = ask(CLOSE, "DELETE FROM orders WHERE id = 3", toml=toml).card().others
    assert (step.kind, 'status: "paid"' in step.earlier.rows) == ("allowed", True)


def test_a_change_that_is_denied_to_its_requester_is_not_tried(ask):
    denied = f'[[rules]]\ntools = ["shop_change"]\nusers = ["{CAT}"]\nwhen = "true"\naction = "deny"'
    run = ask(CLOSE, toml=denied)
    assert (run.outcomes(), run.events("preview%")) == (["not_permitted"], [])


def test_a_secret_inside_json_text_is_on_no_card(shop, ask):
    shop.run("""UPDATE orders SET seen = '{"login": {"password": "example-value"}}'""")
    assert "seen [secret]" in said(card := ask(CLOSE).card())
    assert "example-value" not in repr(card)
