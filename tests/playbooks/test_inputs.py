"""From what Slack sends for `do NAME key=value` to the values that a script gets."""

import pytest

from sayso.config.schema import Playbook
from sayso.runs.drivers.playbooks.inputs import as_words, checked
from sayso.schemas.arguments import InvalidArguments
from sayso_bot.playbooks.words import Unreadable, read_inputs, split_command

PROPERTIES = {
    "text": {"type": "string"},
    "days": {"type": "integer", "minimum": 1},
    "rate": {"type": "number"},
    "dry": {"type": "boolean"},
    "level": {"enum": ["Low", "High", 3]},
    "since": {"type": "string", "format": "date"},
    "ids": {"type": "array", "items": {"type": "integer"}},
    "people": {"type": "array", "items": {"type": "string"}},
    "extra": {"type": "object"},
}
PLAYBOOK = Playbook(script="chase.py", description="Chase.", schema={"properties": PROPERTIES})


def values(typed):
    return checked(PLAYBOOK, read_inputs(split_command(f"do chase {typed}", "U0SAYSO")[1]))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("", {}),
        ("days=30 rate=.5 dry=Yes level=high", {"days": 30, "rate": 0.5, "dry": True, "level": "High"}),
        ("text=007 days=007 level=3", {"text": "007", "days": 7, "level": 3}),
        ("days = 3\u00a0text= dry=off", {"days": 3, "text": "", "dry": False}),
        ("text=“two words” days=1", {"text": "two words", "days": 1}),
        ("text=„zwei Wörter“", {"text": "zwei Wörter"}),
        ("text=‘it’s late’", {"text": "it’s late"}),
        ("text=`a b`", {"text": "a b"}),
        ('text="days=3\nand more"', {"text": "days=3\nand more"}),
        ('text="a &lt;@U0BOB&gt; &amp; b"', {"text": "a <@U0BOB> & b"}),
        ("text= <@U0BOB|bob> ", {"text": "U0BOB"}),
        ("text=<#C0OPS|>", {"text": "C0OPS"}),
        ("people= <@U0ANN> <@U0BOB> , <!subteam^S0OPS|@ops>", {"people": ["U0ANN", "U0BOB", "S0OPS"]}),
        ("text=<https://example.com/?a=1&amp;b=2>", {"text": "https://example.com/?a=1&b=2"}),
        ("text=<https://example.com/a|the ticket>", {"text": "https://example.com/a"}),
        ("text=“<https://example.com/a”>", {"text": "https://example.com/a"}),
        ("text=<http://example.com|example.com>", {"text": "example.com"}),
        ("text=<mailto:a@example.com|a@example.com>", {"text": "a@example.com"}),
        ("<mailto:text=a@example.com|text=a@example.com>", {"text": "a@example.com"}),
        ("ids=1,2, 3, days=1", {"ids": [1, 2, 3], "days": 1}),
        ("text= <@U0BOB> , days=1, dry=no", {"text": "U0BOB", "days": 1, "dry": False}),
        ("text=ann, days=1", {"text": "ann", "days": 1}),
        ('text="a, b", level="low",days=1', {"text": "a, b", "level": "Low", "days": 1}),
        ("text=a,days=1", {"text": "a,days=1"}),
        ("ids=[1, 2], days=1", {"ids": [1, 2], "days": 1}),
        ("ids=[1, 2] extra={“a”: 1}", {"ids": [1, 2], "extra": {"a": 1}}),
    ],
)
def test_inputs_are_read_as_people_type_them(typed, meant):
    assert values(typed) == meant


@pytest.mark.parametrize(
    ("typed", "says"),
    [
        ("text=two words", "cannot read “words”"),
        ("text=“never closed", "quotes around a value"),
        ('text="Last day". days=1 extra="left"', "runs on into another input"),
        ("days=1 days=2", "given twice"),
        ("dys=1", "no input named 'dys'. It takes text, days"),
        ("days=soon", "days: 'soon' is not of type 'integer'"),
        ("days=1,000", "is not of type 'integer'"),
        ("days=0", "less than the minimum"),
        (f"days={'9' * 25}", "64 bits"),
        ("rate=nan", "is not of type 'number'"),
        ('extra={"a": NaN}', "not finite"),
        ("since=yesterday", "is not a 'date'"),
        ("ids=" + "[" * 5000, "ids"),
    ],
    ids=range(13),
)
def test_what_cannot_be_meant_is_refused_with_the_cause(typed, says):
    with pytest.raises((Unreadable, InvalidArguments), match=says):
        values(typed)


@pytest.mark.parametrize(
    ("message", "command"),
    [
        ("<@U0SAYSO> Do chase days=1", ("chase", "days=1")),
        ("`do chase days=1`", ("chase", "days=1")),
        ("do `chase` days=1", ("chase", "days=1")),
        ("do chase.", ("chase", "")),
        ("do chase's tickets", None),
        ("download chase", None),
    ],
)
def test_the_word_after_do_is_found(message, command):
    assert split_command(message, "U0SAYSO") == command


@pytest.mark.parametrize("schema", [{"default": 30}, {"type": ["string", "boolean"], "default": False}])
def test_a_default_that_is_left_as_the_form_shows_it_keeps_its_type(schema):
    playbook = Playbook(script="chase.py", description="Chase.", schema={"properties": {"it": schema}})
    assert checked(playbook, {"it": as_words(schema["default"])}) == {"it": schema["default"]}
