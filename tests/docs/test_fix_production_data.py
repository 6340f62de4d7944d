"""The recipes of how-to/fix-production-data.md, on PostgreSQL with only the grants that the page gives."""

import re
import uuid

import psycopg
import pytest

from sayso.service.cards import Counted
from sayso_testing.manual import Page
from sayso_testing.model_server import Calls
from sayso_testing.team import CAT, DAN, RunHandle

PAGE = Page("how-to/fix-production-data.md")
TABLES = """
    CREATE TABLE customers (id serial PRIMARY KEY, name text);
    CREATE TABLE orders (
      id serial PRIMARY KEY, customer text, total numeric, status text, updated_at timestamptz);
    INSERT INTO orders (customer, total, status, updated_at)
    SELECT 'Example Co', 101.5, 'pending', '2026-11-02T09:30:00Z' FROM generate_series(1, 21);
"""
SECTION = PAGE.block("[sql.prod]")


@pytest.fixture
def shop(team, postgres):
    """The owner's connection. Roles outlive a database, so each test's have a suffix."""
    suffix = uuid.uuid4().hex
    with postgres.temporary_database(empty=True) as url, psycopg.connect(url, autocommit=True) as owner:
        owner.execute(TABLES)
        owner.execute(re.sub(r"sayso_(read|write)", rf"\g<0>{suffix}", PAGE.block("CREATE ROLE")))
        for variable, role in re.findall(r"(\w+)=postgresql://(\w+):", PAGE.block("PROD_READ_URL=")):
            team.environ[variable] = url.replace("sayso@", f"{role}{suffix}@")
        yield owner
        team.stop()


def change(team, sql):
    return team.ask(Calls(("prod_change", {"sql": sql})))


def without_times(text):
    return re.sub(r"\d{4}-\d\d-\d\dT[^\"]+", "TIME", text.strip())


def test_the_change_is_shown_as_on_the_page_and_can_be_undone(team, shop):
    def status():
        return shop.execute("SELECT status FROM orders WHERE id = 7").fetchone()[0]

    team.start(SECTION)
    run = change(team, PAGE.block("UPDATE orders"))
    [item] = (card := run.card()).items
    assert without_times(item.facts.earlier.rows) == without_times(PAGE.block("Updates 1 row"))
    team.approve(card)
    assert (run.outcomes(), status()) == (["ok"], "paid")
    undo = RunHandle(team, team.service.undos.start(run.id, CAT, "undo").run_id)
    team.approve(undo.card())
    undo.ended()
    assert status() == "pending"


def test_the_write_role_can_insert_a_row_with_a_new_id(team, shop):
    team.start(SECTION)
    run = change(team, "INSERT INTO customers (name) VALUES ('Example Co')")
    team.approve(run.card())
    assert run.outcomes() == ["ok"]
    assert shop.execute("SELECT * FROM customers").fetchall() == [(1, "Example Co")]


@pytest.mark.usefixtures("shop")
def test_only_a_large_change_goes_to_the_leads(team):
    team.start(f'{SECTION}dry_run = true\n{PAGE.block("preview.rows >")}[groups]\nleads = ["U0DAN"]')
    small, large = (
        change(team, f"UPDATE orders SET status = 'paid' WHERE id <= {rows}").card() for rows in (20, 21)
    )
    assert [isinstance(team.click(card, DAN), Counted) for card in (small, large)] == [False, True]
