"""A job is done only if Sayso's own record shows that every write ran as it was asked."""

import pytest
from playwright.sync_api import expect

from sayso import ToolError, tool
from sayso.base.canonical import encode
from sayso.gate import handles
from sayso_testing.browser import browser_page
from sayso_testing.model_server import Calls, Say
from sayso_testing.office import email, lookup, refund
from sayso_testing.playbooks import do, playbook
from sayso_testing.screen import Screen
from sayso_testing.slack_team import slack  # noqa: F401
from sayso_testing.team import ANN, CAT, script
from sayso_testing.waiting import until

FREE = '[[rules]]\ntools = ["send_email", "refund"]\naction = "allow"\nany_target = true\n'
FREE_EMAILS = '[[rules]]\ntools = ["send_email"]\naction = "allow"\nany_target = true\n'
FORTY = """
for n in range(40):
    call("send_email", {"to": "bounce" if n in (7, 19) else f"p{n}", "body": f"Notice {n}"})
print("Sent 40")
"""


def loop(*calls, stop=False):
    return f"for each in {calls!r}:\n    if not call(*each)['ok'] and {stop}: break"


def ending(run):
    job = run.ended().job
    return job.ending, job.counts


def carry_on(team, run):
    """Approve whatever is asked, until the run ends."""
    while card := until(lambda: run.waiting_card() or run.row.ended_at) and run.waiting_card():
        team.approve(card)


def told(team):
    """The last result that the model was given."""
    return team.model.requests[-1].seen.results[-1]


def test_the_model_is_told_of_failed_writes_whatever_its_script_printed(team, office):
    team.start(tools=office.tools)
    carry_on(team, run := team.ask(script(FORTY)))
    assert ending(run) == ("partly_done", {"ran": 38, "failed": 2})
    envelope = told(team)
    assert envelope["result"] == "Sent 40\n"
    assert envelope["writes"]["by_tool"] == {"send_email": {"ran": 38, "failed": 2}}
    assert [(each["outcome"], each["why"]) for each in envelope["writes"]["not_run"]] == [
        ("failed", "No such mailbox.")
    ] * 2


def test_stopping_a_held_list_counts_the_calls_that_were_never_made(team, office):
    team.start(tools=office.tools)
    team.approve((run := team.ask(script(FORTY))).card())
    team.decline(run.card())
    assert ending(run) == ("partly_done", {"ran": 7, "failed": 1, "declined": 32})


def test_a_long_report_is_cut_for_the_model_and_keeps_its_counts(team, office):
    team.start(FREE, tools=office.tools)
    team.ask(
        script("for n in range(50): call('send_email', {'to': 'bounce', 'body': f'{n}' + '語' * 300})")
    ).ended()
    writes = told(team)["writes"]
    assert writes["counts"] == {"failed": 50} == {"failed": len(writes["not_run"]) + writes["left_out"]}
    assert len(encode(told(team)).encode()) <= handles.MAX_MODEL_BYTES


JOBS = {
    "no writes": ([Calls(lookup("a"))], ("done", {})),
    "a failure": ([Calls(email("bounce"))], ("not_done", {"failed": 1})),
    "one failure twice": ([Calls(email("bounce"))] * 2, ("not_done", {"failed": 1})),
    "another write after a failure": (
        [Calls(email("bounce")), Calls(email("ann"))],
        ("partly_done", {"ran": 1, "failed": 1}),
    ),
    "a harmless repeat": ([Calls(email("ann"))] * 2, ("done", {"ran": 1})),
    "a repeat that another write may have called for": (
        [script(loop(email("ann"), refund(1, 5), email("ann")))],
        ("partly_done", {"ran": 2, "refused": 1}),
    ),
    "bad arguments, corrected": ([Calls(refund("x", 5)), Calls(refund(1, 5))], ("done", {"ran": 1})),
    "bad arguments, and then another call": (
        [Calls(refund("x", 5)), Calls(refund(2, 9))],
        ("partly_done", {"ran": 1, "refused": 1}),
    ),
    "a made-up tool": ([Calls(("mail", {}))], ("not_done", {"refused": 1})),
    "a made-up tool, corrected": ([Calls(("mail", {})), Calls(email("ann"))], ("done", {"ran": 1})),
    "a script that is refused": ([Calls(("run_script", {}))], ("not_done", {})),
    "a script that fails before its first write": ([script("1/0\n" + loop(email("a")))], ("not_done", {})),
    "a script that fails, and then a read": ([script("1/0"), Calls(lookup("a"))], ("done", {})),
    "a script that fails midway": ([script(loop(email("a")) + "\n1/0")], ("partly_done", {"ran": 1})),
    "a script that only looks at what a failed one left": (
        [script(loop(email("a")) + "\n1/0"), script(loop(lookup("a")))],
        ("partly_done", {"ran": 1}),
    ),
    "a script that finishes a failed one": (
        [script(loop(email("a"), email("b")) + "\n1/0"), script(loop(email("a"), email("b"), email("c")))],
        ("done", {"ran": 3}),
    ),
    "an unknown outcome": ([Calls(email("ann"), email("flaky"))], ("unknown", {"ran": 1, "unknown": 1})),
}


@pytest.mark.parametrize(("turns", "expected"), JOBS.values(), ids=JOBS)
def test_a_job_is_done_only_if_nothing_is_left_undone(team, office, turns, expected):
    team.start(FREE, tools=office.tools)
    assert ending(team.ask(*turns)) == expected


def test_a_failed_write_that_is_retried_with_success_leaves_the_job_done(team):
    busy = [True]

    @tool(scope="write")
    def refund(order: int, amount: float) -> None:
        """Refund an order."""
        if busy and busy.pop():
            raise ToolError("Busy.")

    team.start(FREE, tools=[refund])
    assert ending(team.ask(*[Calls(("refund", {"order": 1, "amount": 5}))] * 2)) == ("done", {"ran": 1})


def test_an_edited_write_did_not_run_as_it_was_asked(team, office):
    team.start(tools=office.tools)
    team.edit((run := team.ask(Calls(refund(1, 900)))).card().items[0], CAT, amount=90)
    team.approve(run.card())
    assert ending(run) == ("partly_done", {"edited": 1})


def test_an_allowed_step_that_a_playbook_never_reached_is_counted(team, office):
    source = loop(refund(1, 900), email("ann"), stop=True)
    team.start(FREE_EMAILS + playbook(team.folder, source), tools=office.tools)
    team.decline((run := do(team)).card())
    assert ending(run) == ("not_done", {"declined": 1, "not_reached": 1})


def test_a_playbook_that_makes_a_failed_write_again_later_has_not_made_up_for_it(team, office):
    source = loop(email("bounce"), refund(1, 5), email("bounce"))
    team.start(FREE + playbook(team.folder, source), tools=office.tools)
    assert ending(do(team)) == ("partly_done", {"ran": 1, "failed": 2})


@pytest.mark.parametrize("toml", ["", FREE_EMAILS], ids=["asked", "allowed"])
@pytest.mark.parametrize("body", ["paid", "paid * 2"], ids=["reference", "computed"])
@pytest.mark.parametrize(("to", "expected"), [("ann", "done"), ("ben", "partly_done")])
def test_a_second_script_can_make_the_write_that_waited_for_a_result(team, office, toml, body, to, expected):
    code = f"""
paid = call(*{refund(1, 5)})["result"]["refunded"]
assert call(*{lookup("k")})["result"] == "k"
call("send_email", {{"to": "ann", "body": f"Refunded {{{body}}}"}})
"""
    team.start(toml, tools=office.tools)
    (run := team.ask(script(code), script(loop(email(to, body="Refunded 5"))))).card()
    office.data["k"] = "changed"
    carry_on(team, run)
    assert (ending(run)[0], office.emailed) == (expected, [to])


def test_a_cancelled_run_counts_what_it_had_done(team, office):
    team.start(FREE_EMAILS, tools=office.tools)
    (run := team.ask(script(loop(email("ann"), refund(1, 5), refund(2, 5))))).card()
    team.service.runs.cancel(run.id, CAT)
    assert ending(run) == ("partly_done", {"ran": 1, "stopped": 2})


def test_a_follow_up_is_told_of_the_calls_that_were_only_listed(team, office):
    team.start(tools=office.tools)
    first = team.ask(script(loop(email("a"), email("b"), email("c"), stop=True)), thread_ts="1.0")
    team.approve(first.card(), unticked=[2, 3])
    first.ended()
    team.ask(Say("One went."), thread_ts="1.0").ended()
    told = team.model.requests[-1].seen.user_texts[0]
    assert '"ending":"partly_done"' in told
    assert '"outcome":"declined","arguments":{"to":"c"' in told


def test_the_thread_says_how_the_job_ended(team, slack, office):  # noqa: F811
    team.start(FREE_EMAILS, tools=office.tools)
    slack.start_bot()
    team.ask(script(FORTY), Say("Sent 40."), text="Send the forty notices").ended()
    team.decline((declined := team.ask(Calls(refund(1, 900)), text="Refund order 1")).card())
    declined.ended()
    team.edit(
        (edited := team.ask(Calls(refund(2, 900)), text="Refund order 2")).card().items[0], CAT, amount=9
    )
    team.approve(edited.card())
    edited.ended()
    (cancelled := team.ask(script(loop(email("ann"), refund(3, 5))), text="Refund order 3")).card()
    team.service.runs.cancel(cancelled.id, CAT)
    record = slack.message("Sayso's record: 38 changes made, 2 failed. The job is only partly done.")
    assert record.plain.splitlines()[2] == "Failed: send_email to: bounce, body: Notice 7 (No such mailbox.)"
    with browser_page() as page:
        screen = Screen(page, slack)
        page.goto(f"{slack.url}?user={ANN}&channel=C0SUPPORT")
        body = page.locator("body")
        expect(body).to_contain_text("Partly done: 38 changes made, 2 failed")
        expect(body).to_contain_text("Not done: nothing was changed, 1 declined")
        expect(body).to_contain_text("Ran with edits: 1 change made after an edit")
        screen.shows(body, "Partly done: 1 change made, 1 stopped", "endings")
        page.get_by_text("replies").first.click()
        screen.shows(body, "The job is only partly done.", "endings-record")


def test_a_call_that_takes_the_place_of_one_with_a_reference_leaves_the_job_done(team, office):
    team.start(tools=office.tools)
    code = "id = call('send_email', {'to': 'a'})['result']['id']\n"
    code += "call('send_email', {'to': 'b', 'body': f'{id}!' if id == 'm2' else f'See {id}'})"
    carry_on(team, run := team.ask(script(code)))
    assert (len(run.cards()), ending(run)) == (2, ("done", {"ran": 2}))
