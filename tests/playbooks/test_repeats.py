"""In a playbook, the same write is a repeat only if no other write came between."""

import random
from itertools import pairwise

import pytest

from sayso.service.runs import Started, Task
from sayso.what_if.replay import Replay
from sayso_testing.office import email, lookup, refund
from sayso_testing.playbooks import do, playbook
from sayso_testing.team import CAT, on_both_databases, script
from sayso_testing.waiting import until

ALLOWED = '[[rules]]\ntools = ["send_email"]\naction = "allow"\n'
PAUSE, RESUME = email("pause"), email("resume")
TWO_HOSTS = (PAUSE, email("web1"), RESUME, PAUSE, email("web2"), RESUME)


def source(*calls):
    return f"for each in {calls!r}: call(*each)"


def start(team, office, *calls):
    team.start(playbook(team.folder, source(*calls)) + ALLOWED, tools=office.tools)
    return do(team)


@on_both_databases
def test_a_loop_over_two_hosts_pauses_and_resumes_for_each(team, office):
    assert start(team, office, *TWO_HOSTS).outcomes() == ["ok"] * 6
    assert office.emailed == ["pause", "web1", "resume", "pause", "web2", "resume"]


def test_allowed_writes_are_made_again_round_approved_ones(team, office):
    run = start(team, office, PAUSE, refund(1, 5), RESUME, PAUSE, refund(2, 5), RESUME)
    team.approve(run.card())
    assert (run.outcomes(), len(run.cards())) == (["ok"] * 6, 1)


@pytest.mark.parametrize("seed", range(12))
def test_any_order_of_repeated_writes_runs_as_its_cards_were_ticked(team, office, seed):
    """Refunds need approval, and emails none. Every other seed waits cold, and so is replayed."""
    chance, calls = random.Random(seed), [refund(1, 5)]
    while len(calls) < 8:
        calls.append(
            chance.choice([each for each in (refund(1, 5), refund(2, 5), PAUSE, RESUME) if each != calls[-1]])
        )
    cold = '[limits]\nwarm_wait = "0s"\n' * (seed % 2)
    team.start(cold + playbook(team.folder, source(*calls)) + ALLOWED, tools=office.tools)
    card = (run := do(team)).card()
    assert len(card.items) + len(card.others) == len(calls)
    places = [number for number, (tool, _) in enumerate(calls) if tool == "refund"]
    unticked = set(chance.sample(range(1, len(places) + 1), seed % 3 > 0))
    team.approve(card, unticked=unticked)
    while card := until(lambda: run.waiting_card() or run.row.ended_at) and run.waiting_card():
        team.approve(card)
    left_out = {places[number - 1] for number in unticked}
    ran = [each for each, outcome in zip(calls, run.outcomes(), strict=True) if outcome == "ok"]
    assert [each[:2] for each in office.done] == [(tool, *arguments.values())[:2] for tool, arguments in ran]
    assert all(one != other for one, other in pairwise(ran))
    for place, outcome in enumerate(run.outcomes()):
        after_untick = (
            {"ok", "skipped", "duplicate_call"} if any(each < place for each in left_out) else {"ok"}
        )
        assert outcome in ({"declined"} if place in left_out else after_untick)
    assert (run.ended().job.ending == "done") == (not unticked)


def test_a_write_is_a_repeat_when_nothing_has_changed_since(team, office):
    run = start(team, office, PAUSE, lookup("a"), email("bounce"), PAUSE, RESUME, RESUME)
    assert run.outcomes() == ["ok", "ok", "tool_failed", "duplicate_call", "ok", "duplicate_call"]


def test_a_declined_write_stays_declined_after_another_write(team, office):
    code = f"if not call(*{refund(1, 5)})['ok']:\n    {source(RESUME, refund(1, 5))}"
    team.start(playbook(team.folder, code) + ALLOWED, tools=office.tools)
    team.decline((run := do(team)).card())
    assert run.outcomes() == ["declined", "ok", "duplicate_call"]


def test_a_models_write_is_a_repeat_whatever_came_between(team, office):
    team.start(ALLOWED, tools=office.tools)
    assert team.ask(script(source(PAUSE, RESUME, PAUSE))).outcomes() == ["ok", "ok", "duplicate_call"]


def test_a_replay_under_the_same_rules_agrees_on_what_was_a_repeat(team, office):
    start(team, office, *TWO_HOSTS, RESUME).ended()
    replay = Replay(team.db, team.core.settings.config)
    assert (list(replay.differences()), replay.judged) == ([], 8)


def do_with_key(team, name="chase", channel="C0SUPPORT", **given):
    return team.service.playbooks.start(Task("cli:monday", CAT, "", "cli", channel), name, given)


@pytest.fixture
def keyed(team):
    """The run that Cat has started with the key."""
    schema = 'schema.properties = { days.type = "integer", note.type = "string" }'
    team.start("".join(playbook(team.folder, "print(1)", schema, name=name) for name in ("chase", "other")))
    return do_with_key(team, days="3", note="a").run_id


def test_a_key_with_the_same_inputs_in_another_order_is_a_retry(team, keyed):
    assert do_with_key(team, note="a", days="3") == Started(keyed, new=False)


def test_a_key_is_refused_for_anything_but_what_it_started(team, keyed):
    for change, cause in (
        ({"days": "4"}, "other inputs"),
        ({"name": "other"}, "another task or playbook"),
        ({"channel": "C0GENERAL"}, "another channel"),
    ):
        refused = do_with_key(team, **{"days": "3", "note": "a"} | change)
        assert f"{keyed}, which had {cause}" in refused.reason
