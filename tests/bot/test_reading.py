"""What a person can see in a message reaches the model, and what cannot be read is named."""

import asyncio
import ssl
import threading
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from sayso.runs import handed_files
from sayso_bot.app import CORE_THREADS
from sayso_bot.bot import READING_AT_ONCE
from sayso_bot.intake import handover
from sayso_bot.intake.message_text import MessageReader
from sayso_bot.slack.files import download, is_slacks_own
from sayso_playground import Channel
from sayso_playground.methods import METHODS
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.team import CAT, DAN
from sayso_testing.tls import self_signed
from sayso_testing.waiting import until

CSV = b"id,name\n007,Ann\n"
FIRST_RELEASE_LACKED = {"files:read", "mpim:history", "mpim:read"}


def mrkdwn(text):
    return {"type": "mrkdwn", "text": text}


def words(*elements, kind="section"):
    inlines = [{"type": "text", "text": each} if isinstance(each, str) else each for each in elements]
    return {"type": f"rich_text_{kind}", "elements": inlines}


def rich(*parts):
    return {"type": "rich_text", "elements": list(parts)}


def opening(team):
    return until(lambda: team.model.requests, "the model to be asked")[-1].seen.user_texts[0]


@pytest.fixture
def started(team, slack):
    team.start()
    slack.start_bot()


@pytest.mark.parametrize(
    ("message", "seen"),
    [
        ({"text": "a &lt; b <https://x.example|docs>"}, "a < b docs (https://x.example)"),
        (
            {
                "text": "Only in notifications",
                "blocks": [
                    {"type": "header", "text": {"type": "plain_text", "text": "Down"}},
                    {"type": "section", "text": mrkdwn("api"), "fields": [mrkdwn("*Host*\ndb1")]},
                    {"type": "divider"},
                    {"type": "context", "elements": [mrkdwn("since 9:00")]},
                    {
                        "type": "actions",
                        "elements": [
                            {
                                "type": "button",
                                "text": mrkdwn("Open"),
                                "url": "https://x.example",
                                "value": "unseen",
                            }
                        ],
                    },
                ],
            },
            "Down\napi\n*Host*\ndb1\nsince 9:00\n[button: Open (https://x.example)]",
        ),
        (
            {
                "blocks": [
                    rich(
                        words(
                            "Ask ", {"type": "user", "user_id": "U0ANN"}, {"type": "emoji", "name": "eyes"}
                        ),
                        {
                            "type": "rich_text_list",
                            "style": "ordered",
                            "offset": 4,
                            "elements": [
                                words("Bob"),
                                words({"type": "text", "text": "Dan", "style": {"strike": True}}),
                            ],
                        },
                        words("a &amp; b", kind="preformatted"),
                    )
                ]
            },
            "Ask @U0ANN:eyes:\n5. Bob\n6. ~Dan~\n```\na &amp; b\n```",
        ),
        (
            {
                "attachments": [
                    {
                        "blocks": [
                            {
                                "type": "table",
                                "rows": [
                                    [
                                        {"type": "raw_text", "text": "007"},
                                        None,
                                        rich(words("Ann")),
                                        {"type": "raw_number", "value": 0},
                                    ]
                                ],
                            }
                        ]
                    }
                ]
            },
            "> 007 |  | Ann | 0",
        ),
        (
            {
                "attachments": [
                    {
                        "pretext": "Firing",
                        "title": "CPU",
                        "title_link": "https://x.example",
                        "text": "High",
                        "fields": [{"title": "Errors", "value": 0}],
                        "footer": "Monitor",
                        "fallback": "unseen",
                    }
                ]
            },
            "> Firing\n> CPU (https://x.example)\n> High\n> Errors: 0\n> Monitor",
        ),
        ({"attachments": [{"fallback": "Build failed"}]}, "> Build failed"),
        (
            {
                "attachments": [
                    {
                        "is_share": True,
                        "author_name": "Dan",
                        "channel_name": "ops",
                        "text": "unseen",
                        "message_blocks": [{"message": {"blocks": [rich(words("Refund 7"))]}}],
                        "files": [{"name": "a.csv"}],
                    }
                ]
            },
            "> Forwarded from Dan in #ops:\n> Refund 7\n> [File: a.csv]",
        ),
        ({"blocks": [{"type": "image", "alt_text": "CPU"}]}, "[image that Sayso cannot read: CPU]"),
        ({"blocks": [{"type": "call", "call_id": "R1"}]}, "[call block that Sayso cannot read]"),
    ],
)
def test_one_reader_gives_what_a_person_sees_in_any_shape_of_message(message, seen):
    reader = MessageReader("U0SAYSO")
    assert reader.whole(message) == seen
    assert bool(reader.unread) == ("cannot read" in seen)


@pytest.mark.usefixtures("started")
def test_a_forwarded_message_and_its_file_reach_the_model_as_data(team, slack):
    report = slack.say(DAN, "C0GENERAL", "Acme was charged twice", files={"charges.csv": CSV}).message
    slack.say(CAT, "C0SUPPORT", "@Sayso sort this out", forward=report)
    assert "Forwarded from Dan Diaz in #general:\\n> Acme was charged twice" in opening(team)
    assert '"name":"charges.csv","bytes":16' in opening(team)
    assert '"first_lines":["id,name","007,Ann"]' in opening(team)
    assert "the channel #support (C0SUPPORT)" in opening(team)
    assert team.model.requests[-1].seen.task == "sort this out"


@pytest.mark.usefixtures("started")
def test_under_an_alert_its_words_are_read_and_the_rest_is_named_to_both(team, slack):
    graph = {"type": "image", "image_url": "https://x.example/a.png", "alt_text": "A graph"}
    alert = slack.alert(
        "C0SUPPORT", blocks=[{"type": "section", "text": mrkdwn("db1 is full")}, graph]
    ).message
    slack.say(DAN, "C0SUPPORT", "", alert.ts, files={"disk.png": b"\x89PNG\0\0", "big.csv": bytes(6 * 2**20)})
    slack.say(CAT, "C0SUPPORT", "@Sayso fix it", alert.ts)
    told = slack.told(CAT, "cannot read").plain
    assert "db1 is full" in opening(team)
    for named in ("image", "cannot read disk.png", "big.csv: it is larger than 5 MB"):
        assert (named in told, named in opening(team)) == (True, True)


def test_a_long_thread_keeps_its_opening_and_its_end_and_marks_each_gap(team, slack, monkeypatch):
    monkeypatch.setattr(handover, "LATEST_REPLIES", 3)
    team.start()
    slack.start_bot()
    first = slack.say(DAN, "C0SUPPORT", "The export is broken").message
    for number in range(5):
        slack.say(DAN, "C0SUPPORT", f"{'word ' * 2000}reply {number}", first.ts)
    slack.say(CAT, "C0SUPPORT", "@Sayso sum up", first.ts)
    for kept in ("The export is broken", "[Replies left out here: 2]", "characters are left out", "reply 4"):
        assert kept in opening(team)
    slack.told(CAT, "only its opening and its end")


@pytest.mark.usefixtures("started")
def test_a_file_sent_with_no_words_is_read_once_the_task_follows_in_its_thread(team, slack):
    dropped = slack.say(CAT, slack.dm(CAT), "", files={"a.csv": CSV}).message
    slack.told(CAT, "what you would like done")
    assert not slack.runs()
    slack.say(CAT, slack.dm(CAT), "Count these", dropped.ts)
    assert "007,Ann" in opening(team)


@pytest.mark.usefixtures("started")
def test_a_question_can_be_answered_with_a_file(team, slack):
    team.model.brain = playing(Calls(("ask_user", {"question": "Which list?"})), Say("Thanks."))
    slack.say(CAT, "C0SUPPORT", "@Sayso count them", files={"a.csv": b"old"})
    slack.say(CAT, "C0SUPPORT", "", slack.message("Which list?").thread_ts, files={"a.csv": CSV})
    slack.message("Thanks.")
    assert '"handle":"file.a (2).csv"' in slack.runs()[0].calls()[0].envelope["result"]


@pytest.mark.usefixtures("started")
def test_nothing_is_fetched_for_chatter_or_for_someone_who_may_not_ask(slack):
    asked = slack.say("U0GUEST", "C0SUPPORT", "@Sayso read this", files={"a.csv": CSV}).message
    slack.say(DAN, "C0SUPPORT", "Mine", asked.ts, files={"b.csv": CSV})
    slack.told("U0GUEST", "you are a guest")
    slack.settle()
    assert "files.info" not in [call.method for call in slack.calls]


def test_files_that_are_slow_to_read_hold_up_no_other_task(team, slack, monkeypatch):
    read_all, release, reading = handed_files.read_all, threading.Event(), []

    def slowly(files, *rest):
        if files:
            reading.append(files)
            release.wait(60)
        return read_all(files, *rest)

    monkeypatch.setattr(handed_files, "read_all", slowly)
    team.configure()
    slack.start_bot()
    for _ in range(CORE_THREADS):
        slack.say(DAN, "C0SUPPORT", "@Sayso read this", files={"a.csv": CSV})
    until(lambda: len(reading) >= READING_AT_ONCE)
    slack.say(CAT, "C0GENERAL", "@Sayso count the tickets")
    slack.message("count the tickets")
    assert len(reading) == READING_AT_ONCE
    release.set()
    until(lambda: len(slack.runs()) == CORE_THREADS + 1)


@pytest.mark.parametrize(
    ("url", "own"),
    [
        ("https://files.slack.com/files-pri/T1-F1/a.csv", True),
        ("http://127.0.0.1:9/download/F1", True),
        ("http://files.slack.com/a.csv", False),
        ("https://files.slack.com:8443/a.csv", False),
        ("https://notslack.com/a.csv", False),
        ("https://files.slack.com.example.com/a.csv", False),
        ("https://files.slack.com@example.com/a.csv", False),
        ("http://127.0.0.1:10/download/F1", False),
    ],
)
def test_only_slacks_hosts_and_the_configured_one_are_trusted_with_the_token(url, own):
    assert is_slacks_own(URL(url), URL("http://127.0.0.1:9/api/")) == own


@pytest.mark.usefixtures("started")
def test_a_sign_in_page_or_another_server_is_never_taken_for_the_file(team, slack, monkeypatch):
    info = METHODS["files.info"]
    changes = {
        "elsewhere.csv": {"url_private_download": f"{team.model.url}/a.csv"},
        "page.csv": {"url_private_download": f"{slack.url}download/F0NONE", "size": 37},
        "short.csv": {"size": len(CSV) + 1},
    }

    def changed(state, args):
        file = info.perform(state, args)["file"]
        return {"file": file | changes[file["name"]]}

    monkeypatch.setitem(METHODS, "files.info", info._replace(perform=changed))
    slack.say(CAT, "C0SUPPORT", "@Sayso read these", files=dict.fromkeys(changes, CSV))
    told = slack.told(CAT, "elsewhere.csv: it is not kept in Slack").plain
    assert told.count("Slack sent something else") == 2
    assert "first_lines" not in opening(team)


@pytest.mark.parametrize(
    ("host", "tokens_there"), [("own", ["Bearer xoxb-example"]), ("other", []), ("other, over TLS", [None])]
)
def test_a_redirect_takes_the_token_only_within_slack_and_leaves_it_only_over_tls(
    host, tokens_there, tmp_path, monkeypatch
):
    certificate, tls = self_signed(tmp_path)
    trusting, session, seen = ssl.create_default_context(cafile=certificate), aiohttp.ClientSession, []
    monkeypatch.setattr(
        aiohttp, "ClientSession", lambda **more: session(connector=aiohttp.TCPConnector(ssl=trusting), **more)
    )

    async def serve(request):
        if request.path == "/file":
            raise web.HTTPFound((own if host == "own" else other).make_url("/moved"))
        seen.append(request.headers.get("Authorization"))
        return web.Response(body=CSV)

    async def call(method, file):
        return {"file": {"size": len(CSV), "url_private_download": str(own.make_url("/file"))}}

    async def fetch():
        await other.start_server(ssl=tls if "TLS" in host else None)
        async with own, other:
            client = SimpleNamespace(base_url=str(own.make_url("/api/")), token="xoxb-example")
            return await download(SimpleNamespace(call=call, client=client), "F1", "a.csv")

    own, other = RawTestServer(serve), RawTestServer(serve)
    fetched = asyncio.run(fetch())
    assert seen == tokens_there
    assert (fetched.content, bool(fetched.problem)) == ((CSV, False) if seen else (b"", True))


@pytest.mark.usefixtures("started")
def test_a_mention_in_a_group_dm_is_answered_there(slack):
    slack.workspace.add(
        Channel("C0GROUP", "mpdm-cat--dan", {CAT, DAN, "U0SAYSO"}, is_private=True, is_mpim=True)
    )
    asked = slack.say(CAT, "C0GROUP", "@Sayso count the tickets").message
    assert slack.message("Done.", "C0GROUP").thread_ts == asked.ts


def test_an_app_with_the_first_releases_scopes_works_as_before(team, slack):
    slack.scopes -= FIRST_RELEASE_LACKED
    slack.expect_refusal("missing_scope")
    team.start()
    slack.start_bot()
    slack.say(CAT, "C0SUPPORT", "@Sayso sum this up", files={"a.csv": CSV})
    slack.message("Done.", "C0SUPPORT")
    slack.told(CAT, "lacks the scope files:read")
    assert "files:read" in opening(team)
