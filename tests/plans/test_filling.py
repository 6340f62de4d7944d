"""A reference carries only an id, a link or a value that was shown, and never into code or a recipient."""

import sqlite3
from contextlib import closing

import pytest

from sayso import tool
from sayso.plans import filling
from sayso.plans.references import Reference
from sayso.tools.definition import ToolSpec
from sayso_testing.team import script

X = Reference("0" * 64, ".id", whole=False).marker
COLD = '[limits]\nwarm_wait = "0s"\n'
INJECTION = "x' OR 'a' = 'a"
DELETE = """
name = call("make", {"title": "A title"})["result"]["id"]
call("tidy", {"sql": f"DELETE FROM users WHERE name = '{name}'"})
"""


def spec(schema=None, name="act", target="here"):
    return ToolSpec(name, "", "write", schema or {}, target)


def fills(text, value, shown=()):
    return filling.fills_unseen(spec(), {"note": text}, lambda _: value, lambda: shown)


@pytest.mark.parametrize("value", [7, -1, "ENG-701", "cus_1", "a/b#12", "#12", "urn:x:1.2"])
def test_an_integer_or_a_plain_id_fills(value):
    assert fills(X, value)


@pytest.mark.parametrize(
    "value",
    [
        *(INJECTION, "two words", "a@b.example", "é", "-rf", "a%2Fb", "a?b=1", "http://a.example"),
        *("..", ".", "../admin", "a/../b", "a/..", "a/./b", "/etc", "//a.example", "a/", "a\\b"),
        *("https://a.example@b.example", "https://a.example/x)[y](z", "https://a.example/'x", "https://a b"),
    ],
)
def test_no_other_value_fills(value):
    assert not fills(f"See {X}", value)


def test_an_https_address_fills_only_inside_text():
    texts = [f"See {X}", X, f"files/{X}"]
    assert [fills(text, "https://a.example/b?c=1") for text in texts] == [True, False, False]


def test_a_value_that_the_card_showed_fills_unless_it_climbs():
    shown = {"Export fails", "../up"}
    assert [fills(f"a/{X}", value, shown) for value in ("Export fails", "../up")] == [True, False]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        *(
            (spec(), {name: X})
            for name in ("to", "bcc", "toAddresses", "channel_id", "reply_to", "userEmail")
        ),
        *((spec(), {name: X}) for name in ("url", "URLs", "account_number", "iban", "assignees")),
        *((spec(), {name: X}) for name in ("sql", "query", "command", "code", "rawSQL", "filter")),
        (spec(), {"message": {"recipients": [{"id": X}]}}),
        (spec(), {"job": {"steps": [{"argv": ["rm", X]}]}}),
        (spec(), {"text": f"delete from users where id = {X}"}),
        (spec(), {"text": f"Open https://{X}/login"}),
        (spec(target="sql:SQLite local"), {"text": X}),
        (spec(name="db_executeSql"), {"text": X}),
        (spec({"properties": {"text": {"description": "A SQL statement."}}}), {"text": X}),
        (
            spec(
                {"properties": {"who": {"items": {"$ref": "#/$defs/a"}}}, "$defs": {"a": {"format": "email"}}}
            ),
            {"who": [X]},
        ),
    ],
)
def test_no_reference_stands_in_code_or_chooses_a_recipient(tool, arguments):
    assert not filling.fills_unseen(tool, arguments, lambda _: 7, set)


@pytest.mark.parametrize("name", ["user_id", "parent_key", "body", "coupon_code", "total", "link_text"])
def test_a_reference_may_stand_in_other_arguments(name):
    assert not filling.has_misplaced_reference(spec(), {"email": {name: X}, "to": "ada"})


def maker(value):
    @tool(scope="write")
    def make(title: str) -> dict:
        """Make something."""
        return {"id": value}

    return make


@pytest.fixture
def tidy(office):
    @tool(scope="write")
    def tidy(sql: str) -> None:
        """Tidy up."""
        office.done.append(sql)

    return tidy


def test_sql_is_asked_about_with_its_real_value(team, tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as db, db:
        db.executescript("CREATE TABLE users (name TEXT); INSERT INTO users VALUES ('ada'), ('ben')")
    team.environ["APP_URL"] = f"sqlite:///{tmp_path}/app.db"
    (team.folder / "making.py").write_text(
        f'from sayso import tool\n@tool(scope="write")\ndef make(title: str) -> dict:\n'
        f'    "Make."\n    return {{"id": {INJECTION!r}}}\n'
    )
    toml = '[sql.app]\nread_url_env = "APP_URL"\nwrite_url_env = "APP_URL"\ndry_run = false\n'
    team.start(toml, top='plugins = ["making.py"]')
    run = team.ask(script(DELETE.replace("tidy", "app_change")))
    first = run.card()
    assert [item.proposal.tool for item in first.items] == ["make"]
    team.approve(first)
    assert run.card().items[0].arguments == {"sql": f"DELETE FROM users WHERE name = '{INJECTION}'"}
    team.decline(run.card())
    assert run.outcomes() == ["ok", "declined"]


@pytest.mark.parametrize("approved", [True, False], ids=["approved", "still open"])
def test_a_reference_that_an_earlier_release_listed_goes_by_this_rule(
    team, office, tidy, monkeypatch, approved
):
    with monkeypatch.context() as as_released:
        as_released.setattr(filling, "has_misplaced_reference", lambda *_: False)
        team.start(COLD, tools=[maker("ada"), tidy])
        card = (run := team.ask(script(DELETE))).card()
        assert card.items[1].templated
        team.stop()
        if approved:
            team.approve(card)
    team.start(COLD)
    if not approved:
        team.click(card)  # This finds that the card has changed.
        team.approve(run.card())
    again = run.card()
    assert (again.items[0].arguments, office.done) == ({"sql": "DELETE FROM users WHERE name = 'ada'"}, [])
    team.approve(again)
    assert run.outcomes() == ["ok", "ok"]


def test_an_edit_cannot_move_a_reference_into_a_recipient(team, office):
    team.start(tools=office.tools)
    code = 'call("send_email", {"to": "b", "body": call("send_email", {"to": "a"})["result"]["id"]})'
    item = team.ask(script(code)).card().items[1]
    assert "choose a recipient" in team.try_edit(item, to=item.arguments["body"]).reason


USED_THRICE = """
id = call("make", {"title": "A title"})["result"]["id"]
for to in "abc":
    call("send_email", {"to": to, "body": f"See {id}"})
"""


def test_the_calls_that_use_some_other_text_share_one_more_card(team, office):
    team.start(tools=[*office.tools, maker("Wire it all")])
    team.approve((run := team.ask(script(USED_THRICE))).card())
    again = run.card()
    assert ([item.arguments["body"] for item in again.items], office.done) == (["See Wire it all"] * 3, [])
    team.approve(again)
    assert run.outcomes() == ["ok"] * 4


def test_text_that_the_card_showed_costs_no_more_cards(team, office):
    team.start(tools=[*office.tools, maker("A title")])
    team.approve((run := team.ask(script(USED_THRICE))).card())
    assert (run.outcomes(), office.done[0][2]) == (["ok"] * 4, "See A title")
