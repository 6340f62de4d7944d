from concurrent.futures import ThreadPoolExecutor

from sayso.store.tables import Vote
from sayso_bot.queues import claims, inbox
from sayso_testing.model_server import Calls
from sayso_testing.office import email
from sayso_testing.slack_team import on_both_transports
from sayso_testing.team import ANN, BOB, CAT, DAN, on_both_databases
from sayso_testing.waiting import until


def at_once(acts):
    with ThreadPoolExecutor(len(acts)) as pool:
        return list(pool.map(lambda act: act(), acts))


@on_both_databases
def test_twenty_mixed_clicks_through_two_bots_give_one_decision(team, slack, office):
    team.start(tools=office.tools)
    slack.start_bot()
    slack.start_bot()
    run = team.ask(Calls(email("ann")))
    card = slack.card()
    clicks = [(user, button) for user in (ANN, BOB) for button in ("sayso_approve", "sayso_decline")] * 5
    acks = at_once(
        [lambda user=user, button=button: slack.click(user, card, button) for user, button in clicks]
    )
    assert all(ack.ok for ack in acks)
    run.ended()
    slack.settle()
    with team.db.read() as tx:
        decisions = [vote.decision for vote in sorted(tx.where(Vote, run_id=run.id), key=lambda v: v.at)]
    # A decline still counts after an approval, until the call begins.
    assert decisions in (["approve"], ["decline"], ["approve", "decline"])
    assert office.emailed == (["ann"] if decisions == ["approve"] else [])
    assert len(run.events("click.refused")) == 20 - len(decisions)
    assert len(slack.messages("C0APPROVALS")) == 1
    assert sum(message.text == "Done." for message in slack.messages()) == 1


@on_both_transports
def test_a_burst_is_acknowledged_while_slack_is_down_and_none_is_lost(
    team, slack, office, transport, monkeypatch
):
    """It is more than the bot handles at once. The `burst` benchmark sends 400 against the real limit."""
    size = 10
    monkeypatch.setattr(claims, "MAX_AT_ONCE", 8)
    monkeypatch.setattr(inbox, "MAX_AT_ONCE", 8)
    monkeypatch.setattr(inbox, "KEPT_FREE", 2)
    team.start("[limits]\nuser_runs = 1000", tools=office.tools)
    run = team.ask(Calls(email("ann")))
    run.card()
    team.stop()
    slack.start_bot(transport)
    card = slack.card()
    slack.outage()
    commands = [lambda n=n: slack.command(CAT, "C0SUPPORT", "/sayso", f"Task {n}") for n in range(size)]
    acks = at_once([*commands, *[lambda: slack.click(DAN, card, "sayso_approve")] * size])
    slack.heal()
    assert all(ack.ok for ack in acks)
    until(lambda: len(slack.messages("C0SUPPORT")) > size)
    slack.settle()
    assert len(slack.runs()) == len(slack.messages("C0SUPPORT")) == size + 1
    assert len(run.events("click.refused")) == size
