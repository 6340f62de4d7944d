"""Playbooks and schedules as people meet them."""

import pytest

from sayso_testing.model_server import Say
from sayso_testing.playbooks import playbook, schedule, scheduled_runs, yearly_schedule_just_missed
from sayso_testing.team import ANN, CAT, DAN
from sayso_testing.waiting import until

SCHEMA = """
schema.required = ["to"]
schema.properties.to = { type = "string", description = "Who is told." }
schema.properties.days = { type = "integer", default = 30 }
schema.properties.loud = { type = "boolean", default = false }
"""
SAY = "print('Inputs:', *inputs.values())"


def start(team, slack, office, sections):
    team.start(sections, tools=office.tools, provider=None)
    slack.start_bot()


def form(slack, user=CAT):
    return until(lambda: (view := slack.modal(user)) and "It runs as you" in view.plain and view, "the form")


def test_with_no_model_a_schedule_runs_a_playbook_through_a_card_to_its_answer(team, slack, office):
    section, backdate = yearly_schedule_just_missed(team)
    source = "print('Sent:', call('send_email', {'to': 'ann'})['ok']); save_file('sent.txt', 'ann')"
    sections = playbook(team.folder, source) + section
    team.configure(sections, provider=None)
    backdate()
    start(team, slack, office, sections)
    card = slack.card("C0APPROVALS")
    assert ("The schedule regular asked, for Cat" in card.plain, office.done) == (True, [])
    slack.click(ANN, card, "sayso_approve")
    slack.message("Sent: True", "C0SUPPORT")
    slack.message("Sayso's record: 1 change made.")
    assert "It is late" in slack.message("The schedule regular", "C0SUPPORT").plain
    assert until(slack.files, "the file")[0].name == "sent.txt"
    slack.command(DAN, "C0SUPPORT", "/sayso", "schedules")
    shown = slack.told(DAN, "Next: ").plain
    assert ("✅ done" in shown, "do chase" in shown, office.emailed) == (True, False, ["ann"])


def test_a_skipped_slot_and_a_person_who_has_left_are_told_in_the_channel(team, slack, office):
    chase = playbook(team.folder, "call('send_email', {'to': 'ann'})")

    def slot_comes(ago, **options):
        section, backdate = yearly_schedule_just_missed(team, ago, **options)
        team.stop()
        team.configure(chase + section, provider=None)
        backdate()
        team.start(chase + section, tools=office.tools, provider=None)

    slot_comes(1800)
    slack.start_bot()
    slack.card("C0APPROVALS")
    slot_comes(1200)
    assert not slack.message("⏭️ *Skipped*", "C0SUPPORT").thread_ts
    first = scheduled_runs(team)[0]
    slack.message(f"{first.id}, has not finished")
    team.service.runs.cancel(first.id, CAT)
    slot_comes(600, user="U0GONE")
    assert not slack.message("❌ *Failed*", "C0SUPPORT").thread_ts
    slack.message("you are deactivated")


def test_do_starts_a_playbook_and_only_a_playbook(team, slack, office):
    start(team, slack, office, playbook(team.folder, SAY, SCHEMA))
    slack.command(CAT, "C0SUPPORT", "/sayso", "Do Chase to=@bob days=“7”")
    slack.message("Inputs: U0BOB 7 False")
    assert "started a playbook" in slack.message('do chase to="U0BOB" days=7').plain
    for typed, told in [
        ("do chase to=a days=soon", "days: Enter a whole number."),
        ("do chase the owners", "key=value"),
        ("do chase too=a", "no input named 'too'"),
        ("do the usual", "has no model here"),
    ]:
        slack.command(CAT, "C0SUPPORT", "/sayso", typed)
        slack.told(CAT, told)
    assert len(slack.runs()) == 1


def test_a_missing_input_opens_a_form_that_keeps_what_was_typed(team, slack, office):
    start(team, slack, office, playbook(team.folder, SAY, SCHEMA))
    slack.command(CAT, "C0SUPPORT", "/sayso", "do chase days=soon")
    assert "soon" in form(slack).plain
    refused = slack.submit(CAT, {"to": "two words"})
    assert refused.body["errors"] == {"days": "Enter a whole number."}
    slack.submit(CAT, {"to": "two words", "days": "7", "loud": "true"})
    slack.message("Inputs: two words 7 True", "C0SUPPORT")


def test_a_message_gets_a_button_for_the_form_and_the_answer_in_its_thread(team, slack, office):
    start(team, slack, office, playbook(team.folder, SAY, SCHEMA))
    asked = slack.say(CAT, "C0SUPPORT", "@Sayso do chase days=7").message
    slack.click(CAT, slack.told(CAT, "needs to"), "sayso_playbook_form")
    form(slack)
    slack.submit(CAT, {"to": "ann"})
    assert slack.message("Inputs: ann 7 False").thread_ts == asked.ts


def test_a_form_that_is_refused_after_it_has_closed_can_be_opened_as_it_was(team, slack, office):
    source = "call('send_email', {'to': inputs['to']})"
    start(team, slack, office, "[limits]\nuser_runs = 1\n" + playbook(team.folder, source, SCHEMA))
    slack.command(CAT, "C0SUPPORT", "/sayso", "do chase to=ann")
    slack.card()
    slack.command(CAT, "C0SUPPORT", "/sayso", "do chase")
    form(slack)
    slack.submit(CAT, {"to": "typed with care"})
    slack.click(CAT, slack.told(CAT, "Cancel one"), "sayso_playbook_form")
    assert "typed with care" in form(slack).plain


def test_home_and_the_list_have_the_playbooks_that_i_may_run(team, slack, office):
    theirs = playbook(team.folder, "print(2)", 'users = ["S0FINANCE"]', name="payroll")
    start(
        team,
        slack,
        office,
        playbook(team.folder, "pass").replace("Chase", "<!here>") + theirs + schedule("0 0 29 2 *"),
    )
    slack.command(ANN, "C0SUPPORT", "/sayso", "playbooks")
    assert "<!here> the owners" in slack.told(ANN, "do payroll").plain
    slack.command(CAT, "C0SUPPORT", "/sayso", "do payroll")
    slack.told(CAT, "you are not among its users")
    slack.open_home(CAT)
    home = until(lambda: slack.home(CAT), "the Home tab")
    assert ("do chase" in home.plain, "payroll" in home.plain) == (True, False)
    slack.click(CAT, home, "sayso_playbook_form")
    form(slack)
    slack.submit(CAT)
    slack.message("The playbook finished, and printed nothing.", slack.dm(CAT))


def test_a_playbook_reads_the_file_that_came_with_the_message(team, slack, office):
    source = "print('Rows:', [row['id'] for row in rows(attachments[0])], inputs['to'])"
    start(team, slack, office, playbook(team.folder, source, SCHEMA))
    files = {"late.csv": b"id\n007\n8\n"}
    slack.say(CAT, slack.dm(CAT), "do chase", files=files)
    slack.told(CAT, "Send it again, with the file")
    slack.say(CAT, slack.dm(CAT), "do chase to=ann", files=files)
    slack.message("Rows: ['007', '8'] ann")
    slack.say(CAT, "C0SUPPORT", "@Sayso do chase to=bob", files=files)
    slack.message("Rows: ['007', '8'] bob", "C0SUPPORT")


def test_a_command_that_is_refused_gives_back_what_was_typed(team, slack, office):
    start(team, slack, office, playbook(team.folder, SAY, SCHEMA))
    slack.command(CAT, "C0SUPPORT", "/sayso", 'do chase days=seven loud=very to="typed with care"')
    told = slack.told(CAT, "days: Enter a whole number. loud: Enter true or false.")
    assert 'to="typed with care"' in told.plain
    slack.click(CAT, told, "sayso_playbook_form")
    assert "typed with care" in form(slack).plain


def test_a_field_that_is_cleared_does_not_get_its_default_back(team, slack, office):
    schema = SCHEMA + 'schema.properties.copy = { type = "string", default = "boss" }'
    start(team, slack, office, playbook(team.folder, "print('Copy:', repr(inputs['copy']))", schema))
    slack.command(CAT, "C0SUPPORT", "/sayso", "do chase")
    form(slack)
    refused = slack.submit(CAT, {"to": "ann", "days": None, "copy": None})
    assert refused.body["errors"] == {"days": "Enter a whole number."}
    slack.submit(CAT, {"to": "ann", "days": "7", "copy": None})
    slack.message("Copy: ''")


def test_names_of_files_are_printed_as_written(team, slack, office):
    names = "__init__.py pkg/__main__.py _a_.py src/*/tests/*.py __name__"
    start(team, slack, office, playbook(team.folder, f"print('**Found:** {names}')"))
    slack.command(CAT, "C0SUPPORT", "/sayso", "do chase")
    slack.message(f"Found: {names}")


def run_on_schedule(team, slack, office, source, rules=""):
    section, backdate = yearly_schedule_just_missed(team)
    sections = playbook(team.folder, source) + section + rules
    team.configure(sections, provider=None)
    backdate()
    start(team, slack, office, sections)
    until(lambda: scheduled_runs(team), "the slot to start")[0].ended()
    slack.settle()
    return slack.messages("C0SUPPORT")


def test_a_scheduled_playbook_with_nothing_to_say_posts_nothing(team, slack, office):
    assert not run_on_schedule(team, slack, office, "call('lookup', {'key': 'a'})")


@pytest.mark.parametrize(
    "source",
    [
        "print(1)",
        "1 / 0",
        "save_file('a.txt', 'a')",
        "call('send_email', {'to': 'ann'})",
        "call('lookup', {})",
    ],
)
def test_a_scheduled_playbook_that_prints_fails_or_changes_something_posts(team, slack, office, source):
    allowing = '[[rules]]\ntools = ["send_email"]\naction = "allow"\n'
    assert "The schedule regular" in run_on_schedule(team, slack, office, source, allowing)[0].plain


def test_the_model_offers_only_its_requesters_playbooks_as_a_filled_in_form(team, slack, office, model):
    mine = playbook(team.folder, "print('Days:', inputs['days'])", "schema.properties.days.type = 'integer'")
    team.start(mine + playbook(team.folder, "pass", 'users = ["U0ANN"]', name="payroll"), tools=office.tools)
    slack.start_bot()
    team.ask(Say("Try `/sayso do chase days=14`, or `/sayso do payroll`.")).ended()
    slack.settle()
    told = str(model.requests[0])
    assert ("Chase the owners." in told, "payroll" in told.partition("Try")[0]) == (True, False)
    slack.click(CAT, offer := slack.message("has not been run"), "sayso_playbook_form")
    form(slack)
    slack.submit(CAT)
    assert slack.message("Days: 14").thread_ts == offer.thread_ts
