"""Which values of a call are its targets, with no settings."""

import pytest

from sayso.config.tool_settings import ToolSettings
from sayso.policy.origins.targets import Targets
from sayso.tools.definition import ToolSpec


def found(name, arguments, scope="write", target="", properties=None, **settings):
    tool = ToolSpec(name, "", scope, {"type": "object", "properties": properties or {}}, target)
    return [each.value for each in Targets(tool, ToolSettings(**settings)).of(arguments)]


def test_a_write_has_its_recipients_people_and_ids():
    arguments = {"to": "a", "owner": "b", "items": [{"fileId": 3}], "title": "c", "amount": 5, "cc": None}
    assert found("share", arguments) == ["a", "b", 3]


def test_a_read_has_only_its_web_addresses():
    arguments = {"sender": "a@evil.test", "id": 1, "url": "evil.test", "page": "https://evil.test"}
    assert found("get", arguments, "read") == ["evil.test", "https://evil.test"]


@pytest.mark.parametrize(
    "how", [{"name": "cancelRoom"}, {"target": "http:DELETE x y"}, {"destructive": True}]
)
def test_a_destructive_write_has_all_but_dates_flags_and_comments(how):
    arguments = {"name": "Blue", "day": "2026-03-02", "force": True, "reason": "Unused"}
    assert found(**{"name": "act"} | how, arguments=arguments) == ["Blue"]


def test_a_sql_statement_is_a_target_if_it_deletes():
    deleting, updating = "delete/**/from orders", "UPDATE orders SET deleted = 1"
    assert found("shop_change", {"sql": deleting}, target="sql:SQLite") == [deleting]
    assert found("shop_change", {"sql": updating}, target="sql:SQLite") == []
    assert found("shop_change", {"sql": deleting}, target="sql:SQLite", destructive=False) == []


def test_declared_targets_take_the_place_of_inferred_ones():
    assert found("pay", {"to": "a", "lines": [{"order": 7, "n": 1}]}, targets=["lines[].order"]) == [7]


def test_a_choice_that_the_tool_offers_is_a_target_only_if_it_is_destroyed():
    properties = {"channel": {"enum": ["a", "b"]}}
    assert found("post", {"channel": "a"}, properties=properties) == []
    assert found("delete", {"channel": "a"}, properties=properties) == ["a"]


def test_an_address_cannot_hide_in_a_key():
    assert found("share", {"grants": {"eve@evil.test": True, "everyone": False}}) == ["eve@evil.test"]


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("See https://a.test/x,y. Or <ftp://b.test|here>", ["https://a.test/x,y", "ftp://b.test"]),
        ("a" * 30 + "https://a.test", ["https://a.test"]),
        ("![](www.a.test/p.png) k.evil.com", ["www.a.test/p.png", "k.evil.com"]),
        ("ann@example.com sent report.txt and src/main.py, e.g. 1.5/2", []),
    ],
)
def test_each_link_in_a_text_is_a_target(text, links):
    assert found("post", {"body": text}) == links


def test_an_argument_that_sayso_pins_is_no_target():
    assert found("post", {"user": "a", "to": "b"}, pin={"user": "person.email"}) == ["b"]
