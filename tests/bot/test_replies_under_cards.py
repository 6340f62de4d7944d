"""Questions, corrections and stops, in a run's thread or under its card."""

import pytest

from sayso.attachments.reading import Attached
from sayso.base.refusals import Refused
from sayso.runs.questions import Answer
from sayso_bot.intake import intent
from sayso_testing.documents import picture
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.team import ANN, CAT, DAN, script
from sayso_testing.waiting import until

IN_THREAD = '[approvals]\napprovers = ["requester"]\n'


def loop(count, more=""):
    return script(
        f"import time\nfor n in range({count}):\n    call('send_email', {{'to': f'person{{n}}'}})\n    {more}"
    )


@pytest.fixture
def begin(team, slack, office):
    """Cat's task waits on its card. Any later task is answered at once, and what its model saw is kept."""

    def begin(*turns, toml="", channel="C0SUPPORT", **settings):
        first = playing(*turns, Say("Done."))

        def brain(seen):
            if seen.task.endswith("email them") or seen.pictures:
                return first(seen)
            begin.seen.append("\n".join(seen.user_texts))
            return Say("Here is my answer.")

        team.model.brain, begin.seen = brain, []
        team.start(toml, tools=office.tools, **settings)
        slack.start_bot()
        return slack.say(CAT, channel, "@Sayso email them").message, slack.card(), slack.runs()[0]

    return begin


@pytest.mark.parametrize(
    "text",
    ["stop it", "please stop", "*stop*", "_Stop_", "wait, stop!", "STOP STOP", "oops, please cancel that"],
)
def test_these_words_mean_stop(text):
    assert intent.means_stop(text)


@pytest.mark.parametrize("text", ["don't stop", "stop?", "cancel order 5", "hold on", "wait", "no!", "🛑"])
def test_these_words_only_might_mean_stop(text):
    assert (intent.means_stop(text), intent.may_mean_stop(text)) == (False, True)


@pytest.mark.parametrize(
    ("text", "asks"),
    [
        ("what is waiting", True),
        ("why did you leave out Dan?", True),
        ("any in the EU?", True),
        ("¿cuántos son?", True),
        ("actually leave out the EU ones", False),
        ("can you leave out the EU ones?", False),
        ("Why are the EU ones there? Please leave them out.", False),
        ("is it possible to leave out the EU ones?", False),
        ("How many are there? List them.", True),
        ("ohne die EU bitte", False),
    ],
)
def test_a_question_is_told_from_a_correction(text, asks):
    assert intent.is_question(text) == asks


@pytest.mark.parametrize("under_card", [False, True])
def test_a_requesters_stop_cancels_the_run(begin, slack, under_card):
    asked, card, run = begin(loop(3))
    slack.say(CAT, (where := card if under_card else asked).channel, "wait, stop!", where.ts)
    assert run.ended().run.state == "cancelled"


def test_an_approvers_stop_under_the_card_declines_it(begin, slack):
    _, card, run = begin(loop(3))
    slack.say(ANN, card.channel, "stop", card.ts)
    slack.told(ANN, "You declined calls 1–3")
    assert run.outcomes() == ["declined"] * 3


@pytest.mark.parametrize(("user", "button"), [(CAT, "sayso_cancel"), (ANN, "sayso_stop")])
def test_words_that_might_mean_stop_get_a_stop_button(begin, slack, office, user, button):
    _, card, run = begin(loop(3))
    slack.say(user, card.channel, "hold on a second", card.ts)
    offer = slack.told(user, "Did you mean to stop")
    assert not run.row.ended_at
    slack.click(user, offer, button)
    assert run.ended().job.ending == "not_done"


def test_a_requesters_correction_replaces_the_waiting_card(begin, slack):
    asked, old, run = begin(loop(9), loop(6))
    slack.say(CAT, asked.channel, "@Sayso actually leave out the EU ones", asked.ts)
    assert "Removed 3 calls" in slack.message("Revised.").plain
    until(lambda: "a new card" in slack.latest(old).plain, "the old card to point to the new one")
    assert "sayso_approve" not in slack.latest(old).action_ids
    assert "leave out the EU ones" in run.calls()[0].envelope["error"]["message"]
    assert len(slack.runs()) == 1


def test_a_picture_in_a_correction_reaches_the_model(begin, team, slack):
    asked, _, _ = begin(loop(3), loop(2), model="vision = true")
    slack.say(CAT, asked.channel, "@Sayso only these", asked.ts, files={"shot.png": picture()})
    slack.message("Revised.")
    assert ["shot.png" in label for label, _ in team.model.requests[-1].seen.pictures] == [True]


def test_a_picture_in_a_correction_that_came_too_late_does_not_reach_the_model(team, office):
    team.start(tools=office.tools, model="vision = true")
    run = team.ask(loop(1), Calls(("send_email", {"to": "another"})))
    team.approve(old := run.card())
    second = run.card()
    late = Answer("key", CAT, "C0SUPPORT", "", "only these", attachments=(Attached("shot.png", picture()),))
    assert isinstance(team.service.cards.correct(old, late, private=False)[0], Refused)
    team.decline(second)
    run.ended()
    assert not team.model.requests[-1].seen.pictures


@pytest.mark.parametrize("toml", ["", IN_THREAD], ids=["card elsewhere", "card in the thread"])
def test_a_requesters_question_leaves_the_card_waiting(begin, slack, toml):
    asked, _, run = begin(loop(12), toml=toml)
    slack.say(CAT, asked.channel, "@Sayso What is waiting?", asked.ts)
    slack.message("Here is my answer.")
    assert all(f'person{n}"' in begin.seen[0] for n in range(12)) or '"times":12' in begin.seen[0]
    assert len(run.card().waiting) == 12


def test_after_a_stop_the_model_knows_of_the_calls_that_never_ran(begin, slack, office):
    asked, card, run = begin(loop(10, "if n == 2: time.sleep(3600)"), toml=IN_THREAD)
    slack.click(CAT, card, "sayso_approve")
    until(lambda: len(office.done) == 3, "three emails")
    slack.say(CAT, asked.channel, "stop it", asked.ts)
    run.ended()
    slack.say(CAT, asked.channel, "@Sayso what was not sent?", asked.ts)
    slack.message("Here is my answer.")
    assert all(f"person{n}" in begin.seen[0] for n in range(10))


def test_two_cards_of_one_thread_that_overlap_both_say_so(begin, team, slack):
    asked, first, _ = begin(loop(3))
    slack.say(DAN, asked.channel, "@Sayso email them", asked.ts)
    until(lambda: len(slack.messages(first.channel)) == 2, "a second card")
    until(lambda: all("also waiting" in each.plain for each in slack.messages(first.channel)), "warnings")


def test_two_cards_of_one_thread_say_so_even_if_their_calls_are_worded_differently(begin, team, slack):
    asked, first, _ = begin(loop(3))
    again = script("call('send_email', {'to': 'person1', 'body': 'Hi'})")
    second = team.ask(again, user=DAN, thread_ts=asked.ts).card()
    until(lambda: len(slack.messages(first.channel)) == 2, "a second card")
    until(lambda: all("also waiting" in each.plain for each in slack.messages(first.channel)), "warnings")
    team.decline(second)
    until(lambda: "also waiting" not in slack.latest(first).plain, "the warning to go")


def test_an_approvers_question_is_answered_from_the_whole_card(begin, slack):
    _, card, _ = begin(loop(40))
    slack.say(ANN, card.channel, "@Sayso is person 39 among these?", card.ts)
    assert slack.message("Here is my answer.").thread_ts == card.ts
    assert all(part in begin.seen[0] for part in ("person39", "email them", "for n in range(40)"))


def test_a_bystanders_question_gets_no_more_than_the_card_shows(begin, slack):
    _, card, _ = begin(loop(3))
    slack.say(DAN, card.channel, "@Sayso what is its script?", card.ts)
    slack.message("Here is my answer.")
    assert "range(3)" not in begin.seen[0]


def test_a_private_task_is_not_told_under_a_card_in_a_channel(begin, slack):
    _, card, _ = begin(loop(3), channel=slack.dm(CAT))
    slack.say(ANN, card.channel, "@Sayso what is this for?", card.ts)
    slack.message("Here is my answer.")
    assert [part in begin.seen[0] for part in ("person2", "email them", "range(3)")] == [True, False, False]


def test_a_reply_that_has_no_effect_gets_a_private_word(begin, slack):
    asked, card, run = begin(loop(3))
    slack.say(CAT, asked.channel, "leave out the EU ones", asked.ts)
    slack.told(CAT, "mention @Sayso")
    slack.say(ANN, card.channel, "looks good, go ahead", card.ts)
    slack.told(ANN, "Words approve nothing")
    assert len(run.card().waiting) == 3


def test_talk_between_people_is_left_alone(begin, slack):
    asked, _, _ = begin(loop(3))
    for text in ("thanks!", f"<@{DAN}> can you look at this?"):
        slack.say(CAT, asked.channel, text, asked.ts)
    slack.settle()
    assert slack.ephemerals(CAT) == []


def test_a_question_to_a_colleague_is_not_taken_as_the_answer(team, slack):
    team.model.brain = playing(Calls(("ask_user", {"question": "Which owner?"})), Say("Thanks."))
    team.start()
    slack.start_bot()
    asked = slack.say(CAT, "C0SUPPORT", "@Sayso reassign it").message
    slack.message("Which owner?")
    slack.settle()
    slack.say(CAT, "C0SUPPORT", f"<@{DAN}> do you know which one?", asked.ts)
    slack.told(CAT, "still open")
    slack.say(CAT, "C0SUPPORT", f"<@{DAN}>", asked.ts)
    (run,) = slack.runs()
    run.ended()
    assert run.calls()[0].envelope["result"] == f"@{DAN}"


def test_cancel_it_answers_an_open_question(team, slack):
    team.model.brain = playing(Calls(("ask_user", {"question": "Keep the order?"})), Say("Thanks."))
    team.start()
    slack.start_bot()
    asked = slack.say(CAT, "C0SUPPORT", "@Sayso sort out order 5").message
    slack.message("Keep the order?")
    slack.settle()
    slack.say(CAT, "C0SUPPORT", "cancel it", asked.ts)
    assert slack.runs()[0].ended().answer == "Thanks."


def test_a_correction_in_private_is_not_quoted_on_a_card_in_a_channel(begin, slack):
    asked, card, run = begin(loop(3), loop(2), channel=slack.dm(CAT))
    slack.say(CAT, asked.channel, "leave out the one who is being fired", asked.ts)
    slack.message("Revised.")
    slack.settle()
    assert "fired" in run.calls()[0].envelope["error"]["message"]
    assert not any("fired" in message.plain for message in slack.messages(card.channel))


def test_a_card_too_long_for_the_prompt_can_be_read_whole_by_a_script(begin, team, slack):
    _, card, _ = begin(script("for n in range(40): call('send_email', {'to': f'p{n}', 'body': 'x' * 600})"))
    reading = script("import json\nprint(len(json.loads(text('cards.json'))[0]['calls']))")
    team.model.brain = playing(reading, Say("Here is my answer."))
    slack.say(ANN, card.channel, "@Sayso how many are there?", card.ts)
    slack.message("Here is my answer.")
    assert slack.runs()[1].printed().strip() == "40"
