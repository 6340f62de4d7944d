"""Rules, limits and tools change while a run waits or lies interrupted."""

import threading

import pytest

from sayso import tool
from sayso_testing.model_server import Calls
from sayso_testing.team import script
from sayso_testing.waiting import until


def test_a_lower_cap_on_calls_does_not_change_what_a_replay_is_told(team, office):
    team.start(tools=office.tools)
    code = 'print([call("lookup", {"key": key})["result"] for key in "abcd"])\n'
    code += 'print([call("send_email", {"to": to})["ok"] for to in "xyz"])'
    run = team.ask(script(code))
    card = run.card()
    team.start("[limits]\nrun_calls = 2")
    team.approve(card)
    assert (run.printed(), office.emailed) == ("['a', 'b', 'c', 'd']\n[True, False, False]\n", ["x"])


@pytest.mark.parametrize("change", ["rule", "tool"])
def test_an_interrupted_write_is_not_tried_again_without_the_approval_that_it_now_needs(team, change):
    entered, released, again = threading.Event(), threading.Event(), []

    def sync(folder: str) -> None:
        """Never answers in time."""
        entered.set()
        released.wait(120)

    def changed(folder: str, force: bool = True) -> None:
        """Takes its place."""
        again.append(folder)

    changed.__name__ = "sync"
    before, after = (tool(scope="write", idempotent=True)(each) for each in (sync, changed))
    rule = '[[rules]]\ntools = ["sync"]\naction = "allow"' if change == "rule" else ""
    team.start(f'[worker]\ngrace = "0s"\n{rule}', tools=[before])
    run = team.ask(Calls(("sync", {"folder": "a"})))
    if change == "tool":
        team.approve(run.card())
    until(entered.is_set)
    try:
        team.start(tools=[after])
        assert (run.outcomes(), again) == (["outcome_unknown"], [])
    finally:
        released.set()


def test_an_edit_keeps_the_old_rules_dry_run_and_takes_the_new_rules_expiry(team):
    (team.folder / "edited_tools.py").write_text(
        "from sayso import tool\n\n\n"
        "def describe(amount):\n    return f'Pays {amount}'\n\n\n"
        "@tool(scope='write')\ndef pay(amount: int) -> None:\n    'Pay.'\n"
    )
    rule = '[[rules]]\ntools = ["pay"]\naction = "approve"\n'
    rules = f'{rule}when = "args.amount > 5"\npreview = "describe"\n{rule}expires = "1h"'
    team.start(rules, top='plugins = ["edited_tools.py"]')
    run = team.ask(Calls(("pay", {"amount": 9})))
    team.edit(run.card().items[0], amount=1)
    (edited,) = run.card().items
    assert edited.preview == "Pays 1"
    assert edited.proposal.expires_at == edited.proposal.created_at + 3600
