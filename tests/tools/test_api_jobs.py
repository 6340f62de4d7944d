"""Calls of an API's tools, through the gate."""

import base64
import json

import pytest
import sqlalchemy as sa

from sayso.store.tables import proposals
from sayso_testing.model_server import Calls
from sayso_testing.team import BOB, script
from sayso_testing.waiting import until

TEXT = {"type": "string"}
FIELDS = {"text": TEXT, "notify": {"type": "boolean", "default": True}, "password": {"format": "password"}}
BODY = {"content": {"application/json": {"schema": {"properties": FIELDS}}}}
QUERY = [{"in": "query", "name": name} for name in ("ids", "under")]
PAGE = {
    "get": {"operationId": "read"},
    "put": {"operationId": "write", "requestBody": BODY},
    "delete": {"operationId": "remove", "parameters": QUERY},
}
WRITE = ("wiki_write", {"text": "a"})
COPY_THE_PAGE = 'call("wiki_write", {"text": call("wiki_read", {})["result"]["body"]["text"] + "!"})'
COPY_THE_FILE = """
import base64
file = base64.b64decode(call("wiki_read", {})["result"]["body"]["content"])
call("wiki_write", {"text": base64.b64encode(file + b"!").decode()})
"""
by_call_and_script = pytest.mark.parametrize("turn", [Calls(WRITE), script(f"call{WRITE!r}")])


@pytest.fixture
def wiki(team, web_server):
    server = web_server()
    (team.folder / "wiki.json").write_text(json.dumps({"openapi": "3.0.3", "paths": {"/page": PAGE}}))
    server.toml = f"""
        [openapi.wiki]
        spec = "wiki.json"
        url = "{server.url}"
        operations = ["*"]
        reads = ["read"]

        [tools.wiki_write]
        before = false  # The server's replies are scripted in order.

        [http.purge]
        description = "Delete records."
        method = "DELETE"
        scope = "write"
        url = "{server.url}/records"
        schema.properties.ids = {{ type = "array" }}
    """
    return server


def written(wiki):
    return [json.loads(each.body) for each in wiki.requests if each.method == "PUT"]


@pytest.mark.parametrize("tool", ["purge", "wiki_remove"])
def test_an_empty_filter_is_refused_before_anyone_is_asked(team, wiki, tool):
    team.start(wiki.toml)
    run = team.ask(Calls((tool, {"ids": []})))
    assert (run.outcomes(), run.cards(), wiki.requests) == (["invalid_arguments"], [], [])


@pytest.mark.parametrize("tool", ["purge", "wiki_remove"])
@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize(("ids", "sent"), [([], "ids=7"), ([8], "ids=8")])
def test_an_edit_is_put_to_approvers_only_if_it_can_be_sent_faithfully(team, wiki, tool, position, ids, sent):
    team.start(wiki.toml)
    calls = [(tool, {"ids": [1]})]
    calls.insert(position, (tool, {"ids": [7]}))
    run = team.ask(Calls(*calls))
    team.edit(run.card().items[position], user=BOB, ids=ids)
    team.approve(card := run.card())
    assert (run.outcomes(), wiki.requests[position].path.partition("?")[2]) == (["ok", "ok"], sent)
    assert len(run.events("proposal.discarded")) == (not ids)
    assert card.items[position].proposal.preview is None


def test_an_empty_filter_beside_a_reference_is_not_asked_about(team, wiki):
    team.start(wiki.toml)
    code = 'id = call("wiki_write", {"text": "IDS"})["result"]["body"]["id"]\n'
    code += 'call("wiki_remove", {"under": id, "ids": IDS})'
    for ids, asked in (("[1]", ["wiki_write", "wiki_remove"]), ("[]", ["wiki_write"])):
        card = team.ask(script(code.replace("IDS", ids))).card()
        assert [item.tool.name for item in card.items] == asked


def test_a_rule_sees_a_default_that_is_neither_shown_nor_sent(team, wiki):
    rule = '[[rules]]\ntools = ["wiki_write"]\nwhen = "args.notify == NOTIFY"\naction = "allow"'
    team.start(wiki.toml + rule.replace("NOTIFY", "true"))
    assert team.ask(Calls(WRITE)).outcomes() == ["ok"]
    team.start(wiki.toml + rule.replace("NOTIFY", "false"))
    card = (run := team.ask(Calls(("wiki_write", {"text": "b"})))).card()
    assert card.items[0].arguments == {"text": "b"}
    team.approve(card)
    assert (run.outcomes(), written(wiki)) == (["ok"], [{"text": "a"}, {"text": "b"}])


def card_from_1_1_0(team, wiki, monkeypatch, turns):
    """That release filled in the defaults, and did not store what the caller gave."""
    with monkeypatch.context() as as_released:
        as_released.setattr("sayso.tools.openapi.tools.without_defaults", lambda schema: schema)
        team.start(wiki.toml)
        card = (run := team.ask(*turns)).card()
        team.stop()
    with team.db.write() as tx:
        tx.execute(sa.update(proposals).values(given=None))
    return run, card


@by_call_and_script
def test_a_card_that_showed_a_default_runs_as_shown_once_asked_again(team, wiki, monkeypatch, turn):
    run, card = card_from_1_1_0(team, wiki, monkeypatch, [turn])
    team.approve(card)
    team.start(wiki.toml)
    again, shown = run.card(), {"text": "a", "notify": True}
    assert (again.items[0].arguments, wiki.requests) == (shown, [])
    team.approve(again)
    assert (run.outcomes(), written(wiki)) == (["ok"], [shown])


@by_call_and_script
def test_a_call_that_was_declined_with_its_default_stays_declined(team, wiki, monkeypatch, turn):
    run, card = card_from_1_1_0(team, wiki, monkeypatch, [turn, turn])
    team.decline(card)
    team.start(wiki.toml)
    until(lambda: run.row.ended_at or run.waiting_card(), "the run to end, or to ask again")
    assert (len(run.cards()), wiki.requests) == (1, [])


def test_a_jira_project_key_is_written_back_as_it_was_read(team, wiki):
    team.environ["JIRA_PROJECT_KEY"] = "PLATFORM"
    wiki.replies += [(200, '{"text": "See PLATFORM-12"}', {})] * 2
    team.start(wiki.toml)
    team.approve((run := team.ask(script(COPY_THE_PAGE))).card())
    assert (run.outcomes(), written(wiki)) == (["ok", "ok"], [{"text": "See PLATFORM-12!"}])


def test_a_placeholder_for_a_secret_is_never_written_back(team, wiki):
    team.environ["CACHE_KEY"] = "platform"
    wiki.replies += [(200, '{"text": "Ask the platform team"}', {})] * 2
    team.start(wiki.toml)
    run = team.ask(script(COPY_THE_PAGE))
    assert (run.outcomes(), run.cards(), written(wiki)) == (["ok", "invalid_arguments"], [], [])
    assert "[secret CACHE_KEY]" in run.calls()[-1].envelope["error"]["message"]


@pytest.mark.parametrize("before", ["", "a", "ab", "x" * 53])
def test_a_placeholder_in_a_base64_file_is_never_written_back(team, wiki, before):
    team.environ["CACHE_KEY"] = "platform"
    content = base64.encodebytes(f"{before}platform team".encode()).decode()
    wiki.replies += [(200, json.dumps({"content": content}), {})] * 2
    team.start(wiki.toml)
    run = team.ask(script(COPY_THE_FILE))
    assert (run.outcomes(), written(wiki)) == (["ok", "invalid_arguments"], [])


def test_a_mask_is_never_sent_as_a_secret_argument(team, wiki):
    team.start(wiki.toml)
    run = team.ask(Calls(("wiki_write", {"password": "[secret password]"})))
    assert (run.outcomes(), wiki.requests) == (["invalid_arguments"], [])


def test_a_429_is_waited_out_under_the_same_approval(team, wiki):
    wiki.replies += [(429, "slow down", {"Retry-After": 0})] * 2
    team.start(wiki.toml)
    team.approve((run := team.ask(Calls(WRITE))).card())
    assert (run.outcomes(), len(run.cards()), written(wiki)) == (["ok"], 1, [{"text": "a"}] * 3)


def test_a_list_whose_every_write_meets_a_429_runs_whole_on_one_approval(team, wiki):
    wiki.replies += [(429, "slow down", {"Retry-After": 0}), (200, "{}", {})] * 6
    team.start(wiki.toml)
    run = team.ask(script("for text in 'abcdef': call('wiki_write', {'text': text})"))
    team.approve(card := run.card())
    assert (run.outcomes(), len(run.cards()), team.card(card).holds) == (["ok"] * 6, 1, [])
    assert "".join(each["text"] for each in written(wiki)) == "aabbccddeeff"


@pytest.mark.parametrize(
    ("call", "outcome", "sent"), [(("wiki_read", {}), "ok", 2), (WRITE, "outcome_unknown", 1)]
)
def test_a_503_is_waited_out_only_for_a_read(team, wiki, call, outcome, sent):
    wiki.replies += [(503, "away", {"Retry-After": 0})]
    team.start(f'{wiki.toml}\n[[rules]]\ntools = ["wiki_*"]\naction = "allow"')
    assert (team.ask(Calls(call)).outcomes(), len(wiki.requests)) == ([outcome], sent)
