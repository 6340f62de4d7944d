"""The playground with the real bot behind it. Import the `slack` fixture into a conftest.

def test_it(team, slack):
    team.start(tools=office.tools)
    slack.start_bot()
    slack.command(CAT, "C0SUPPORT", "/sayso", "Email Ann")
    slack.click(ANN, slack.card(), "sayso_approve")
    slack.message("Done.")
"""

import contextlib

import pytest
import sqlalchemy as sa

from sayso.config import load_settings
from sayso.service import Service
from sayso.store.notices import Kind
from sayso.store.tables import Post, inbox, notices, runs
from sayso_bot.app import serving
from sayso_bot.slack.manifest import SCOPES
from sayso_playground import Playground
from sayso_testing.databases import speed_up
from sayso_testing.team import RunHandle
from sayso_testing.waiting import until

on_both_transports = pytest.mark.parametrize("transport", ["socket", "http"])


class SlackTeam(Playground):
    """It grants only the manifest's scopes."""

    def __init__(self, team, **options):
        super().__init__(scopes=SCOPES, **{"ack_timeout": 30} | options)
        self.team = team
        self._bots = contextlib.ExitStack()
        self._request_urls = []
        self._expected = set()

    def __exit__(self, kind, *rest):
        self.stop_bots()
        super().__exit__(kind, *rest)
        refused = [
            (call.method, call.error, call.detail)
            for call in self.calls
            if call.error and not call.injected and call.error not in self._expected
            # Review is drawn again after a tick, on condition that the person has not moved on since.
            if not (call.method == "views.update" and "hash" in call.args)
        ]
        assert kind or not refused, f"Slack refused these calls: {refused}"

    def bot_environment(self, transport="socket"):
        return self.team.environ | self.environment(transport) | {"PORT": "0", "SAYSO_HOST": "127.0.0.1"}

    def start_bot(self, transport="socket", **environ):
        """One more bot, with connections of its own. Call `team.start` or `team.configure` first."""
        service = Service.open(
            load_settings(self.team.folder / "sayso.toml", self.bot_environment(transport) | environ)
        )
        self._bots.callback(service.core.db.close)
        speed_up(service.core.db)
        before = self.connections
        bot = self._bots.enter_context(serving(service))
        if transport == "http":
            self._request_urls.append(f"http://127.0.0.1:{bot.port}/slack/events")
            self.deliver_to(*self._request_urls)
        else:
            until(lambda: self.connections > before, "the bot to connect")
        return bot

    def stop_bots(self):
        self._request_urls.clear()
        self.deliver_to()
        self._bots.close()
        until(lambda: not self.connections, "the bots to disconnect")

    def expect_refusal(self, *errors):
        """These error codes from Slack do not fail the test."""
        self._expected.update(errors)

    def message(self, text, channel=None):
        """Wait for a message of the bot's that shows this text."""

        def shown():
            return [m for m in self.messages(channel) if m.user == "U0SAYSO" and text in m.plain]

        return until(shown, f"a message with {text!r}")[-1]

    def card(self, channel=None, action_id="sayso_decline"):
        """Wait for a message with this button, and return the newest, once nothing is about to change it."""

        def newest():
            return next((m for m in reversed(self.messages(channel)) if action_id in m.action_ids), None)

        def at_rest():
            # It is read again, since the bot may have edited it just before all came to rest.
            return (card := newest()) and self._is_at_rest(card) and newest() == card and card

        return until(at_rest, "a card whose run is at rest")

    def _is_at_rest(self, message):
        """Whether the message's run is at rest, and the bot has drawn its cards as they now stand."""
        with self.team.db.read() as tx:
            posts = tx.where(Post, ts=message.ts, channel=message.channel)
        if not (posts and (run := RunHandle(self.team, posts[0].run_id)).at_rest):
            return False
        return not any(notice.kind == Kind.CARD for notice in run.notices())

    def told(self, user, text=""):
        """Wait for a private reply that shows this text."""
        found = until(lambda: [m for m in self.ephemerals(user) if text in m.plain], f"a reply with {text!r}")
        return found[-1]

    def runs(self):
        """Every run so far, oldest first."""
        with self.team.db.read() as tx:
            ids = tx.execute(sa.select(runs.c.id).order_by(runs.c.created_at)).scalars()
            return [RunHandle(self.team, id) for id in ids]

    def idle(self):
        """Whether all that was acknowledged has been handled, and every notice delivered."""
        unhandled = sa.exists().where(inbox.c.due_at.is_not(None))
        busy = sa.select(sa.or_(unhandled, sa.exists().select_from(notices)))
        with self.team.db.read() as tx:
            return not tx.execute(busy).scalar()

    def settle(self):
        until(self.idle, "the bot to have nothing left to do")


@pytest.fixture
def slack(team, monkeypatch):
    """Call `slack.start_bot()` after `team.start(...)`."""
    # This Slack waits 30 s for an acknowledgement, not 3, so a lookup may take longer too.
    monkeypatch.setattr("sayso_bot.cards.editing.listeners._LOOKUP_SECONDS", 25)
    with SlackTeam(team) as playground:
        yield playground
