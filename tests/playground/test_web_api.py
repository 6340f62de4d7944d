"""The Web API refuses what Slack refuses, and records what Slack would bring to life."""

import pytest
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.models.blocks import ButtonElement

from sayso_playground import Live, Playground, Workspace


def plain(text):
    return {"type": "plain_text", "text": text}


def section(text, **options):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, **options}}


def actions(*elements):
    return {"type": "actions", "elements": list(elements)}


def button(label="Go", **options):
    return {"type": "button", "text": plain(label), **options}


def checkboxes(count=1, label="x", value=""):
    return {
        "type": "checkboxes",
        "options": [{"text": plain(label), "value": f"{n}{value}"} for n in range(count)],
    }


def preformatted(text):
    part = {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": text}]}
    return {"type": "rich_text", "elements": [part]}


def refusal(call, **arguments):
    with pytest.raises(SlackApiError) as caught:
        call(**arguments)
    return caught.value.response["error"]


LIMITS = {
    "blocks": (50, lambda n: [{"type": "divider"}] * n),
    "section": (3000, lambda n: [section("x" * n)]),
    "section in UTF-16 units": (1500, lambda n: [section("😀" * n)]),
    "fields": (10, lambda n: [{"type": "section", "fields": [plain("x")] * n}]),
    "field": (2000, lambda n: [{"type": "section", "fields": [plain("x" * n)]}]),
    "header": (150, lambda n: [{"type": "header", "text": plain("x" * n)}]),
    "context": (10, lambda n: [{"type": "context", "elements": [plain("x")] * n}]),
    "actions": (25, lambda n: [actions(*[button()] * n)]),
    "block id": (255, lambda n: [{"type": "divider", "block_id": "x" * n}]),
    "button label": (75, lambda n: [actions(button("x" * n))]),
    "button value": (2000, lambda n: [actions(button(value="x" * n))]),
    "checkboxes": (10, lambda n: [actions(checkboxes(n))]),
    "checkbox label": (75, lambda n: [actions(checkboxes(label="x" * n))]),
    "checkbox value": (149, lambda n: [actions(checkboxes(value="x" * n))]),
    "repeated block id": (1, lambda n: [{"type": "divider", "block_id": "same"}] * n),
    "repeated action id": (1, lambda n: [actions(*[button(action_id="same")] * n)]),
    "empty text": (0, lambda n: [preformatted("x"[n:])]),
}


def test_each_limit_is_exact(client):
    for name, (most, build) in LIMITS.items():
        post = {"channel": "C0GENERAL", "text": name}
        assert client.chat_postMessage(**post, blocks=build(most))["ok"], name
        assert refusal(client.chat_postMessage, **post, blocks=build(most + 1)) == "invalid_blocks", name


def test_blocks_must_also_satisfy_the_sdks_own_classes(slack, client, monkeypatch):
    monkeypatch.setattr(ButtonElement, "text_max_length", 3)
    blocks = [actions(button("Approve"))]
    assert refusal(client.chat_postMessage, channel="C0GENERAL", text="x", blocks=blocks) == "invalid_blocks"
    home = {"type": "home", "blocks": blocks}
    assert refusal(client.views_publish, user_id="U0ANN", view=home) == "invalid_arguments"
    assert all("slack_sdk: text attribute" in call.detail for call in slack.calls)


def test_rich_text_cannot_be_replaced_by_other_blocks(client):
    where = {"channel": "C0GENERAL", "text": "x"}
    where["ts"] = client.chat_postMessage(**where, blocks=[preformatted("x")])["ts"]
    assert refusal(client.chat_update, **where, blocks=[section("y")]) == "block_mismatch"
    assert client.chat_update(**where, blocks=[section("y"), preformatted("y")])["ok"]


def test_messages_and_views_have_total_sizes(slack, client):
    post = {"channel": "C0GENERAL", "text": "x"}
    ts = client.chat_postMessage(**post, blocks=[preformatted("x" * 10_000)])["ts"]
    home = {"type": "home", "blocks": [preformatted("x" * 250_000)]}

    assert (
        refusal(client.chat_postMessage, **post, blocks=[preformatted("x" * 11_000)]) == "msg_blocks_too_long"
    )
    assert refusal(client.chat_update, channel="C0GENERAL", ts=ts, text="x" * 4001) == "msg_too_long"
    assert refusal(client.views_publish, user_id="U0ANN", view=home) == "view_too_large"
    assert "characters" in slack.calls[1].detail


def test_the_bot_posts_only_where_slack_would_let_it(slack, client):
    slack.workspace.channels["C0SUPPORT"].members.remove("U0SAYSO")
    slack.workspace.channels["C0FINANCE"].is_archived = True
    expected = {
        "C0SUPPORT": "not_in_channel",
        "C0PRIVATE": "channel_not_found",
        "C0FINANCE": "is_archived",
        "U0OTHERBOT": "cannot_dm_bot",
    }

    assert {id: refusal(client.chat_postMessage, channel=id, text="x") for id in expected} == expected
    ephemeral = {"channel": "C0APPROVALS", "user": "U0GUEST", "text": "x"}
    assert refusal(client.chat_postEphemeral, **ephemeral) == "user_not_in_channel"
    slack.scopes.add("chat:write.public")
    assert client.chat_postMessage(channel="C0SUPPORT", text="x")["ok"]


def test_only_the_bots_own_existing_messages_can_be_edited(slack, client):
    ts = client.chat_postMessage(channel="U0ANN", text="x", blocks=[section("old")])["ts"]
    theirs = slack.say("U0ANN", "C0GENERAL", "mine").message

    assert refusal(client.chat_update, channel="U0ANN", ts=ts, text="y") == "channel_not_found"
    assert refusal(client.chat_update, channel="C0GENERAL", ts=theirs.ts, text="y") == "cant_update_message"
    before = slack.messages("U0ANN")[0]
    client.chat_update(channel="D0ANN", ts=ts, text="new")
    assert (before.plain, slack.latest(before).plain) == ("old", "new")
    slack.delete(before)
    assert refusal(client.chat_update, channel="D0ANN", ts=ts, text="y") == "message_not_found"


def test_tokens_and_scopes_are_checked(slack, client):
    slack.scopes.intersection_update({"chat:write", "commands"})

    assert refusal(WebClient("xoxb-wrong", base_url=slack.api_url).auth_test) == "invalid_auth"
    assert refusal(client.apps_connections_open, app_token=client.token) == "not_allowed_token_type"
    assert refusal(client.users_info, user="U0ANN") == "missing_scope"
    assert client.auth_test().headers["x-oauth-scopes"] == "chat:write,commands"


def test_history_and_replies_come_in_pages_with_metadata_on_request(client):
    metadata = {"event_type": "card", "event_payload": {"id": "1"}}
    top = [
        client.chat_postMessage(channel="C0GENERAL", text=f"{n}", metadata=metadata)["ts"] for n in range(5)
    ]
    client.chat_postMessage(channel="C0GENERAL", text="reply", thread_ts=top[0])

    pages = client.conversations_history(channel="C0GENERAL", limit=2, oldest=top[0])
    assert [[m["text"] for m in page["messages"]] for page in pages] == [["4", "3"], ["2", "1"]]
    assert "metadata" not in client.conversations_history(channel="C0GENERAL")["messages"][0]
    thread = client.conversations_replies(channel="C0GENERAL", ts=top[0], include_all_metadata=True)
    assert [(m["text"], m.get("metadata")) for m in thread["messages"]] == [("0", metadata), ("reply", None)]


def test_the_directory_follows_the_workspace(slack, client):
    slack.workspace.groups["S0FINANCE"].members.remove("U0BOB")

    assert client.usergroups_users_list(usergroup="S0FINANCE")["users"] == ["U0ANN"]
    assert client.users_info(user="U0GUEST")["user"]["is_restricted"]
    assert client.users_info(user="U0OUTSIDE")["user"]["team_id"] != client.auth_test()["team_id"]
    assert client.conversations_info(channel="C0SHARED")["channel"]["is_ext_shared"]


def test_a_workspace_can_be_made_for_a_teams_own_ids():
    with Playground(Workspace.with_ids(["U123"], {"C456": "ops"}, ["S789"])) as slack:
        client = WebClient(slack.environment()["SLACK_BOT_TOKEN"], base_url=slack.api_url)
        approvers = client.usergroups_users_list(usergroup="S789")["users"]

        assert len(approvers) == 2
        assert {"U123", "U0SAYSO", *approvers} <= set(client.conversations_members(channel="C456")["members"])


def test_an_uploaded_file_is_shared_in_its_channel(slack, client):
    client.files_upload_v2(channel="D0ANN", filename="a.csv", content="é,1\n", initial_comment="Here")

    assert [(file.name, file.content.decode()) for file in slack.files()] == [("a.csv", "é,1\n")]
    assert list(slack.messages("U0ANN")[0].files) == slack.files()


def test_what_would_be_live_is_recorded(slack, client):
    def live(*blocks, text="x", **options):
        client.chat_postMessage(channel="C0GENERAL", text=text, blocks=list(blocks), **options)
        return slack.messages()[-1].live

    hostile = "<!channel> <@U0ANN> @here <https://example.com/a|bank> https://example.com/b"
    escaped = hostile.replace("<", "&lt;").replace(">", "&gt;")

    assert live(section(hostile)) == Live(
        {"channel", "U0ANN", "here"},
        {"https://example.com/a", "https://example.com/b"},
        {"https://example.com/a"},
        unfurls=True,
    )
    assert "here" in live(section(escaped)).mentions
    assert live(section(escaped, verbatim=True)) == live(preformatted(hostile)) == Live()
    assert live(text="https://example.com", unfurl_links=False).unfurls
    assert not live(text="https://example.com", unfurl_links=False, unfurl_media=False).unfurls
    client.chat_update(channel="C0GENERAL", ts=slack.messages()[-1].ts, text="https://example.com/new")
    assert slack.messages()[-1].live.unfurls
