"""Clicks and a freeze in a large workspace, while the playground applies Slack's rate limits."""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.burst import bot_process
from benchmarks.report import Row, at_most, ms
from benchmarks.rig import (
    APPROVALS,
    APPROVER,
    CHANNEL,
    REQUESTER,
    Rig,
    ScriptedModel,
    installed,
    script,
    until,
)
from benchmarks.workload import Tools, directly
from sayso import tool
from sayso_bot.cards.controls import APPROVE
from sayso_playground import Channel, Message, Person, Playground, UserGroup, Workspace
from sayso_playground.workspace import BOT_USER

GROUPS, PEOPLE = 25, 2000
ADMIN = "U0ADMIN"
CLICK_GROWTH, FREEZE_SECONDS = 2, 1
LIMITED_SECONDS = 5
SEND, WRITE_ON = "Send it", "Keep writing"
PLANS = {SEND: directly(0, send=True), WRITE_ON: script("for n in range(900):\n    call('paced', {'n': n})")}


class Writes(Tools):
    def __init__(self) -> None:
        super().__init__()
        self.began_at: list[float] = []

    @tool(scope="write")
    def paced(self, n: int) -> str:
        """Take 20 ms."""
        self.began_at.append(time.perf_counter())
        time.sleep(0.02)
        return "ok"


def rows(quick: bool) -> list[Row]:
    clicks = 3 if quick else 9
    with _workspace_with(groups=1) as (rig, slack, tools):
        one = statistics.median(_click_ms(rig, slack, tools) for _ in range(clicks))
    with _workspace_with(GROUPS) as (rig, slack, tools):
        many = statistics.median(_click_ms(rig, slack, tools) for _ in range(clicks))
        last, after = _freeze(rig, slack, tools)
    return [
        Row("From a click to its write, with one group", ms(one)),
        at_most(f"The same, with {GROUPS} groups", ms(many), many / one, "one group", CLICK_GROWTH),
        Row(
            f"From a freeze to the last write that begins, in {LIMITED_SECONDS} s of 429",
            f"{ms(last * 1000)}; writes that began after it was sent: {after}",
            target=f"at most {FREEZE_SECONDS} s",
            met=last <= FREEZE_SECONDS,
        ),
    ]


@contextmanager
def _workspace_with(groups: int) -> Iterator[tuple[Rig, Playground, Writes]]:
    """The people are dealt among the groups. All the groups may approve, and so each click needs them all."""
    people = [APPROVER, *(f"U{number:06}" for number in range(PEOPLE - 1))]
    ids = [f"S{number:06}" for number in range(groups)]
    workspace = Workspace("Example").add(
        *(Person(id, id) for id in (*people, REQUESTER, ADMIN)),
        *(UserGroup(id, id, set(people[number::groups])) for number, id in enumerate(ids)),
        *(Channel(id, id, {APPROVER, REQUESTER, ADMIN, BOT_USER}) for id in (CHANNEL, APPROVALS)),
    )
    rules = f"""
[[rules]]
tools = ["paced"]
action = "allow"

[[rules]]
tools = ["send"]
action = "approve"
approvers = {ids}
"""
    tools = Writes()
    with (
        installed(rules, top=f'admins = ["{ADMIN}"]') as rig,
        rig.working([tools.send, tools.paced], ScriptedModel(PLANS)),
        Playground(workspace, rate_limits=True) as slack,
        bot_process(rig, slack, "socket"),
    ):
        until(lambda: any(call.method == "usergroups.list" for call in slack.calls), "the groups", every=0.05)
        yield rig, slack, tools


def _click_ms(rig: Rig, slack: Playground, tools: Writes) -> float:
    def cards() -> list[Message]:
        return [message for message in slack.messages(APPROVALS) if APPROVE in message.action_ids]

    tools.sent_at.clear()
    slack.command(REQUESTER, CHANNEL, "/sayso", SEND)
    [card] = until(cards, "a card", every=0.05)
    time.sleep(0.3)  # The run parks.
    began = time.perf_counter()
    slack.click(APPROVER, card, APPROVE)
    [sent_at] = until(lambda: tools.sent_at, "the write", every=0.02)
    until(lambda: not cards(), "the card to close", every=0.05)
    return (sent_at - began) * 1000


def _freeze(rig: Rig, slack: Playground, tools: Writes) -> tuple[float, int]:
    """Seconds from sending the freeze to the start of the last write, and how many began in them."""
    run_id = rig.start(WRITE_ON)
    until(lambda: len(tools.began_at) >= 20, "writes to be under way", every=0.02)
    slack.fail("*", 429, probability=1, retry_after=LIMITED_SECONDS)
    sent_at = time.perf_counter()
    slack.command(ADMIN, CHANNEL, "/sayso", "freeze")
    time.sleep(LIMITED_SECONDS)
    slack.heal()
    until(lambda: rig.run(run_id).held, "the run to be held", every=0.05)
    later = [at - sent_at for at in tools.began_at if at > sent_at]
    return max(later, default=0), len(later)
