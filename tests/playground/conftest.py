"""A playground, and a small real Bolt app to talk to it."""

import asyncio
import threading
from contextlib import ExitStack, contextmanager

import pytest
from aiohttp import web
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk import WebClient
from slack_sdk.web.async_client import AsyncWebClient

from sayso_playground import Playground
from sayso_testing.waiting import until


@pytest.fixture
def slack():
    with Playground(ack_timeout=30, channel_messages=False) as playground:
        yield playground


@pytest.fixture
def client(slack):
    return WebClient(slack.environment()["SLACK_BOT_TOKEN"], base_url=slack.api_url, retry_handlers=[])


@pytest.fixture(params=["socket", "http"])
def transport(request):
    return request.param


@pytest.fixture
def start_bolt():
    """start_bolt(slack, transport) gives a running app, to which a test adds its listeners."""
    with ExitStack() as stack:
        yield lambda slack, transport: stack.enter_context(running_app(slack, transport))


@contextmanager
def running_app(slack, transport):
    env = slack.environment(transport)
    client = AsyncWebClient(env["SLACK_BOT_TOKEN"], base_url=env["SLACK_API_URL"])
    app = AsyncApp(client=client, signing_secret=env.get("SLACK_SIGNING_SECRET", "unused"))
    stop = threading.Event()

    async def over_socket():
        handler = AsyncSocketModeHandler(app, env["SLACK_APP_TOKEN"])
        await handler.connect_async()
        await asyncio.to_thread(stop.wait)
        await handler.close_async()

    async def over_http():
        runner = web.AppRunner(app.web_app(), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        slack.deliver_to(f"http://127.0.0.1:{runner.addresses[0][1]}/slack/events")
        await asyncio.to_thread(stop.wait)
        await runner.cleanup()

    before = slack.connections
    thread = threading.Thread(
        target=asyncio.run, args=[over_socket() if transport == "socket" else over_http()]
    )
    thread.start()
    try:
        until(lambda: slack.connections > before if transport == "socket" else slack.connected)
        yield app
    finally:
        stop.set()
        thread.join()
