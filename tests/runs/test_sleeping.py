"""A script's sleeps, for real and in its rehearsal."""

import time

import sqlalchemy as sa

from sayso import tool
from sayso.ledger.ledger import open_ledger
from sayso.service.on_call import EVERYTHING
from sayso.store.tables import scripts, votes
from sayso.worker import claiming
from sayso_testing.team import ADMIN, APPROVALS, BOB, CAT, on_both_databases, script
from sayso_testing.waiting import until

HOURS = 3600


def grant_for(seconds):
    return script(
        f"import time\ncall('send_email', {{'to': 'grant'}})\ntime.sleep({seconds})\n"
        "call('send_email', {'to': 'revoke'})\nprint(round(time.monotonic()))"
    )


def asleep(team, office, toml=""):
    team.start(toml, tools=office.tools)
    run = team.ask(grant_for(4 * HOURS))
    team.approve(run.card())
    until(lambda: (row := run.row).waiting_for and not row.lease, "the run to park")
    return run


def let_pass(team, run, seconds):
    with open_ledger(team.db, run.id) as ledger:
        ledger.tx.execute(sa.update(scripts).values(wakes_at=scripts.c.wakes_at - seconds))
        ledger.tx.execute(sa.update(votes).values(at=votes.c.at - seconds))
        ledger.wake()


def test_a_sleep_between_two_writes_waits(team, office):
    team.start(tools=office.tools)
    run = team.ask(grant_for(0.5))
    team.approve(run.card())
    run.ended()
    _, grant, revoke = run.calls()
    assert revoke.executed_at >= grant.executed_at + 0.5


def test_an_asyncio_sleep_at_the_end_waits(team, office):
    team.start(tools=office.tools)
    run = team.ask(script("import asyncio\nawait asyncio.gather(asyncio.sleep(600), asyncio.sleep(600))"))
    row = until(lambda: (row := run.row).waiting_for and row, "the run to sleep")
    assert row.created_at + 599 < row.waiting_until < time.time() + 601


def test_a_long_sleep_goes_on_through_a_restart(team, office):
    run = asleep(team, office)
    wakes_at = run.row.wake_at
    team.start()
    let_pass(team, run, 0)
    until(lambda: len(run.events("run.parked")) == 2, "the run to park again")
    assert (run.row.wake_at, office.emailed) == (wakes_at, ["grant"])
    let_pass(team, run, 4 * HOURS)
    assert (run.printed(), office.emailed) == (f"{4 * HOURS}\n", ["grant", "revoke"])


def test_a_decision_just_before_it_parks_wakes_it(team, office, monkeypatch):
    def decide_and_release(lease, until=None):
        monkeypatch.setattr(claiming, "release", release)
        team.click(card, approve=False, reason="Not so long", changes=True)
        release(lease, until)

    team.start(tools=office.tools)
    run = team.ask(grant_for(4 * HOURS))
    card, release = run.card(), claiming.release
    monkeypatch.setattr(claiming, "release", decide_and_release)
    team.approve(card)
    assert (run.ended().job.ending, office.emailed) == ("partly_done", ["grant"])


def test_a_cancel_ends_a_sleep(team, office):
    run = asleep(team, office)
    team.service.runs.cancel(run.id, CAT)
    assert (run.ended().job.ending, office.emailed) == ("partly_done", ["grant"])


def test_a_freeze_that_began_during_a_sleep_holds_the_next_write(team, office):
    run = asleep(team, office)
    team.service.on_call.freeze(EVERYTHING, ADMIN)
    let_pass(team, run, 4 * HOURS)
    until(lambda: run.row.held, "the run to be frozen")
    assert (office.emailed, run.row.waiting_for) == (["grant"], None)
    team.service.on_call.thaw(ADMIN)
    assert (run.outcomes(), len(run.cards()), office.emailed) == (["ok", "ok"], 1, ["grant", "revoke"])


def test_a_thaw_does_not_cut_a_sleep_short(team, office):
    team.start(tools=office.tools)
    team.service.on_call.freeze(EVERYTHING, ADMIN)
    team.approve((run := team.ask(grant_for(4 * HOURS))).card())
    until(lambda: run.row.held, "the run to be frozen")
    team.service.on_call.thaw(ADMIN)
    wakes_at = until(lambda: (row := run.row).waiting_for and not row.lease and row.wake_at, "the sleep")
    team.service.on_call.freeze(EVERYTHING, ADMIN)
    team.service.on_call.thaw(ADMIN)
    assert (run.row.wake_at, run.row.held, office.emailed) == (wakes_at, None, ["grant"])


def test_a_rule_that_was_reloaded_during_a_sleep_refuses_the_next_write(team, office):
    run = asleep(team, office)
    team.configure('[[rules]]\ntools = ["send_email"]\naction = "deny"')
    team.core.publish_policy("reload")
    let_pass(team, run, 4 * HOURS)
    assert (run.outcomes(), office.emailed) == (["ok", "not_permitted"], ["grant"])
    assert run.ended().job.ending == "partly_done"


def test_an_approval_outlasts_a_pause_that_its_card_showed(team, office):
    run = asleep(team, office, APPROVALS + 'expires = "1h"')
    let_pass(team, run, 4 * HOURS)
    assert run.outcomes() == ["ok", "ok"]


def test_an_approval_still_lapses_after_that_pause(team, office):
    run = asleep(team, office, APPROVALS + 'expires = "1h"')
    let_pass(team, run, 6 * HOURS)
    assert "too long ago" in run.card().waiting[0].asked_again


def sleeping_by_what_it_reads(team, office, shown, real):
    code = (
        "import time\ncall('send_email', {'to': 'warn'})\n"
        "time.sleep(float(call('lookup', {'key': 'grace'})['result']))\ncall('send_email', {'to': 'close'})"
    )
    team.start(tools=office.tools)
    office.data["grace"] = str(shown)
    card = (run := team.ask(script(code))).card()
    office.data["grace"] = str(real)
    team.approve(card)
    return run


@on_both_databases
def test_a_script_that_drops_a_pause_of_its_card_is_asked_about_again(team, office):
    run = sleeping_by_what_it_reads(team, office, 4 * HOURS, 0)
    until(lambda: run.events("proposal.reopened"), "the card to reopen")
    why = "The script no longer waits before send_email, where this card showed 4 hours."
    assert ([item.asked_again for item in run.card().waiting], office.emailed) == ([why], ["warn"])
    team.approve(run.card())
    assert (run.ended().job.ending, office.emailed) == ("done", ["warn", "close"])


def test_a_longer_pause_is_asked_about_as_it_begins_and_only_once(team, office):
    run = sleeping_by_what_it_reads(team, office, 0, 4 * HOURS)
    until(lambda: (row := run.row).waiting_for and not row.lease, "the run to park")
    (card,) = run.cards()
    assert "now waits 4 hours" in card.waiting[0].asked_again
    team.approve(card)
    let_pass(team, run, 4 * HOURS)
    assert (run.ended().job.ending, len(run.events("proposal.reopened"))) == ("done", 1)


def test_a_pause_that_is_only_a_little_longer_needs_no_second_approval(team, office):
    assert sleeping_by_what_it_reads(team, office, 0.1, 0.3).ended().job.ending == "done"


def test_an_edit_gets_its_dry_run_while_the_script_sleeps(team, office):
    @tool(scope="write", preview=lambda n: f"Drops {n}")
    def drop(n: int) -> None:
        """Drop one customer."""

    rule = f'[[rules]]\ntools = ["drop"]\naction = "approve"\napprovers = ["{BOB}"]\n'
    team.start(rule, tools=[*office.tools, drop])
    run = team.ask(
        script("import time\ncall('send_email', {'to': 'a'})\ntime.sleep(3600)\ncall('drop', {'n': 1})")
    )
    until(lambda: [len(card.waiting) for card in run.cards()] == [1, 1], "both cards")
    cards = {card.items[0].proposal.tool: card for card in run.cards()}
    team.approve(cards["send_email"])
    until(lambda: (row := run.row).waiting_for and not row.lease, "the run to park")
    team.edit(cards["drop"].items[0], BOB, n=2)
    until(lambda: team.card(cards["drop"]).items[0].preview == "Drops 2", "the new dry run")


def test_a_script_that_would_sleep_too_long_is_stopped_before_its_first_write(team, office):
    team.start(tools=office.tools)
    run = team.ask(grant_for(25 * HOURS))
    run.ended()
    assert "may sleep for 1 day in all" in run.calls()[0].envelope["error"]["message"]
    assert (run.cards(), office.done) == ([], [])


def test_sleeps_are_bounded_in_all(team, office):
    team.start('[limits]\nscript_sleep = "250ms"', tools=office.tools)
    run = team.ask(script("import time\nwhile True:\n    time.sleep(0.1)\n    call('lookup', {'key': 'a'})"))
    run.ended()
    assert [call.outcome for call in run.calls()] == ["script_timeout", "ok", "ok"]


def test_a_script_that_began_under_an_earlier_release_does_not_wait(team, office):
    team.start('[limits]\nwarm_wait = "0s"', tools=office.tools)
    run = team.ask(grant_for(4 * HOURS))
    card = run.card()
    run.parked()
    with team.db.write() as tx:
        tx.execute(sa.update(scripts).values(paused_before=None))
    team.approve(card)
    assert run.printed() == f"{4 * HOURS}\n"


def poll(key):
    return script(f"""
import time
call("send_email", {{"to": "drain"}})
while call("lookup", {{"key": {key}}})["result"] != "drained":
    time.sleep(0.05)
call("send_email", {{"to": "restart"}})
""")


def test_a_rehearsal_ends_at_a_poll(team, office):
    team.start(tools=office.tools)
    run = team.ask(poll("'state'"))
    card = run.card()
    assert (len(card.items), office.reads) == (1, ["state"])
    team.approve(card)
    until(lambda: len(office.reads) > 3, "the script to poll")
    office.data["state"] = "drained"
    team.approve(run.card())
    assert (run.ended().job.ending, office.emailed) == ("done", ["drain", "restart"])


def test_a_card_that_ends_at_a_poll_says_that_more_may_follow(team, office):
    team.start(tools=office.tools)
    assert "waits for something to change" in team.ask(poll("'state'")).card().card.incomplete


def test_a_poll_whose_arguments_change_is_not_too_big(team, office):
    team.start("[limits]\nscript_calls = 8\nrun_calls = 20", tools=office.tools)
    assert len(team.ask(poll("str(time.time())")).card().items) == 1


def test_a_paced_list_is_listed_whole_however_slow_its_tools(team, office):
    @tool(scope="read")
    def slow() -> None:
        """Take a while."""
        time.sleep(0.4)

    code = (
        "import time\nfor n in range(5):\n call('send_email', {'to': str(n)}); call('slow'); time.sleep(60)"
    )
    team.start('[limits]\nscript_time = "1s"', tools=[*office.tools, slow])
    card = team.ask(script(code)).card()
    assert (len(card.items), [*card.pauses.values()]) == (5, [60] * 4)
