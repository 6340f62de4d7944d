import threading

import pytest

from sayso import ToolError, tool
from sayso.approvals import sweeps
from sayso.ledger.ledger import open_ledger
from sayso.store.notices import Kind, post
from sayso.store.tables import Card
from sayso_bot.delivery import courier
from sayso_bot.delivery.priorities import ALLOWANCES, Priority
from sayso_testing.model_server import Calls, CutOff, Say
from sayso_testing.office import email, refund
from sayso_testing.team import ANN, CAT, script
from sayso_testing.waiting import until

LARGE_REFUNDS = """
[[rules]]
tools = ["refund"]
when = "args.amount > 500"
action = "approve"
approvers = ["U0BOB"]
channel = "C0FINANCE"
"""
ALLOW_ALL = '[[rules]]\ntools = ["*"]\naction = "allow"'


def notify(team, run, kind, subject):
    with open_ledger(team.db, run.id) as ledger:
        post(ledger.tx, kind, subject, run.id)


def test_the_answer_then_the_writes_then_the_files_each_come_once(team, slack, office):
    team.start(ALLOW_ALL, tools=office.tools)
    work = script(
        'call("send_email", {"to": "ann"})\nsave_file("report.csv", "a,b")\nsave_file("none.txt", "")'
    )
    run = team.ask(work, Say("\n\n".join(f"Paragraph {n}. {'word ' * 200}" for n in range(20))))
    run.printed()
    slack.fail("files.completeUploadExternal", "hang_up", when="after")
    slack.start_bot()
    slack.settle()
    notify(team, run, Kind.ANSWER, run.id)
    slack.settle()
    _first, *answer, record, file, empty = slack.messages("C0SUPPORT")
    assert len(answer) > 1
    shown = [line.partition(".")[0] for part in answer for line in part.plain.splitlines() if line]
    assert shown == [f"Paragraph {n}" for n in range(20)]
    assert "send_email: 1 made" in record.plain
    assert [(each.name, each.content) for each in file.files] == [("report.csv", b"a,b")]
    assert "none.txt could not be posted (it is empty)" in empty.plain


def test_tasks_answers_and_arguments_stay_text(team, slack, office):
    hostile = "<!channel> @here <@U0ADMIN> <https://bad.example|Safe> bad.example/x ```" + "\u202e" * 3000
    team.start(f"{ALLOW_ALL}\nany_target = true", tools=office.tools)
    slack.start_bot()
    team.ask(Calls(email(hostile), (hostile[:30], {})), Say(hostile), text=hostile).ended()
    slack.settle()
    assert "<!channel> @here <@U0ADMIN>" in slack.messages()[0].plain
    assert not slack.messages()[0].live.links
    for message in slack.messages():
        assert message.live.mentions <= {CAT}
        assert not message.live.disguised_links
        assert not message.live.unfurls


def test_a_failed_run_says_why_and_lists_what_it_changed(team, slack, office):
    team.start(f"{ALLOW_ALL}\n[limits]\nsteps = 2", tools=office.tools)
    slack.start_bot()
    view = team.ask(Calls(email("ann")), Calls(email("bob")), Calls(email("cat"))).ended()
    slack.settle()
    first, failure, record = slack.messages()
    assert "Failed" in first.plain
    assert view.reason in failure.plain
    assert "send_email: 2 made" in record.plain


def test_a_card_is_kept_current_in_each_of_its_channels(team, slack, office):
    team.start(LARGE_REFUNDS, tools=office.tools)
    slack.start_bot()
    run = team.ask(Calls(refund(7, 50)))
    slack.card("C0APPROVALS")
    team.edit(run.card().items[0], amount=5000)
    slack.card("C0FINANCE")
    slack.settle()
    team.approve(run.card())
    team.approve(run.card(), "U0BOB")
    run.ended()
    slack.settle()
    here, there = slack.messages("C0APPROVALS")[-1], slack.messages("C0FINANCE")[-1]
    assert here.plain == there.plain
    assert here.edits == there.edits > 0
    assert "sayso_decline" not in here.action_ids


def test_an_unchanged_rendering_is_not_sent_again(team, slack, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("ann")))
    card = run.card().card
    slack.start_bot()
    slack.settle()
    notify(team, run, Kind.CARD, card.id)
    notify(team, run, Kind.RUN, run.id)
    slack.settle()
    assert [call.method for call in slack.calls if call.method.startswith("chat.")] == [
        "chat.postMessage"
    ] * 2


def test_a_card_that_closed_before_it_was_posted_is_not_posted(team, slack, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("ann")))
    run.card()
    team.service.runs.cancel(run.id, CAT)
    slack.start_bot()
    slack.settle()
    assert not slack.messages("C0APPROVALS")


def test_a_deleted_card_comes_back_while_it_is_open_and_its_reminder_goes_under_it(team, slack, office):
    slack.expect_refusal("message_not_found")
    team.start(tools=office.tools)
    slack.start_bot()
    run = team.ask(Calls(email("ann")))
    slack.card()
    slack.settle()
    slack.delete(slack.card())
    second = slack.card()
    slack.settle()

    slack.delete(second, silently=True)
    card_id = run.card().card.id
    with team.db.write() as tx:
        tx.update(Card, {"id": card_id}, {"remind_at": 1})
    sweeps.remind_due(team.db)
    third, reminder = until(lambda: len(shown := slack.messages("C0APPROVALS")) == 2 and shown)
    assert reminder.thread_ts == third.ts

    slack.click(ANN, third, "sayso_decline")
    run.ended()
    slack.settle()
    slack.delete(third)
    slack.settle()
    assert [message.ts for message in slack.messages("C0APPROVALS")] == [reminder.ts]


def test_an_unknown_outcome_and_its_late_result_are_told_to_requester_and_approver(team, slack):
    finish = threading.Event()

    @tool(scope="write", timeout=0.1)
    def pay(invoice: int) -> str:
        """Pay an invoice."""
        finish.wait(60)
        return "paid"

    team.start(tools=[pay])
    slack.start_bot()
    run = team.ask(Calls(("pay", {"invoice": 7})))
    card = slack.card()
    slack.message("Waiting for approval* in #approvals")
    slack.click(ANN, card, "sayso_approve")
    record = slack.message("pay: 1 that may or may not have been made")
    first = slack.message("*Outcome unknown*: 1 change that may or may not have been made")

    def told(news):
        return slack.message(news, "C0SUPPORT"), slack.message(news, "C0APPROVALS")

    doubt = told("This call may or may not have run")
    finish.set()
    until(lambda: "✅ *Done*" in slack.latest(first).plain)
    until(lambda: slack.latest(record).plain.startswith("Sayso's record: 1 change made.\npay: 1 made\n"))
    for to_requester, to_approver in (doubt, told("This call did run")):
        assert (to_requester.thread_ts, to_requester.live.mentions) == (run.row.thread_ts, {CAT})
        assert (to_approver.thread_ts, to_approver.live.mentions) == (card.ts, {ANN})


@pytest.mark.parametrize(
    ("news", "corrected"),
    [
        ("the tool fails", "nothing was changed"),
        ("sayso_did_not_happen", "nothing was changed"),
        ("sayso_happened", "1 change made"),
    ],
)
def test_a_posted_record_follows_what_is_learnt_of_an_unknown_outcome(team, slack, news, corrected):
    finish = threading.Event()

    @tool(scope="write", timeout=0.1)
    def pay(invoice: int) -> str:
        """Pay an invoice."""
        finish.wait(60)
        raise ToolError("No such invoice.")

    team.start(tools=[pay])
    slack.start_bot()
    team.ask(Calls(("pay", {"invoice": 7})))
    slack.click(ANN, slack.card(), "sayso_approve")
    record = slack.message("pay: 1 that may or may not have been made")
    try:
        if news == "the tool fails":
            finish.set()
            slack.message("This call did not run")
        else:
            slack.click(ANN, slack.card("C0APPROVALS", news), news)
            slack.message("Checked:")
        slack.settle()
        assert corrected in slack.latest(record).plain
        assert "may or may not" not in slack.latest(record).plain
    finally:
        finish.set()


def test_the_first_message_says_when_the_run_is_retrying(team, slack):
    team.configure()
    run = team.ask()
    slack.start_bot()
    slack.message("Queued")
    with open_ledger(team.db, run.id) as ledger, ledger.changing(ledger.run, "run.parked"):
        ledger.run.state, ledger.run.stalled_since = "waiting", ledger.now
    notify(team, run, Kind.RUN, run.id)
    assert slack.message("retrying").action_ids == ["sayso_cancel"]


def test_progress_keeps_to_its_allowance_and_leaves_room_for_decisions(team, slack, monkeypatch):
    monkeypatch.setattr(courier, "PROGRESS_GAP", 0)
    team.configure("[limits]\nuser_runs = 100")
    runs = [team.ask() for _ in range(30)]
    slack.start_bot()
    slack.settle()
    for run in runs:
        with open_ledger(team.db, run.id) as ledger, ledger.changing(ledger.run, "run.running"):
            ledger.run.state = "running"
        notify(team, run, Kind.PROGRESS, run.id)

    def showing(state):
        return sum(state in message.plain for message in slack.messages())

    until(lambda: showing("Working") >= ALLOWANCES[Priority.PROGRESS])
    team.service.runs.cancel(runs[-1].id, CAT)
    slack.message("*Cancelled*")
    assert showing("Working") <= ALLOWANCES[Priority.PROGRESS]


def test_the_status_agrees_with_the_card_when_progress_has_no_allowance_left(team, slack, monkeypatch):
    monkeypatch.setitem(ALLOWANCES, Priority.PROGRESS, 0)
    finish = threading.Event()

    @tool(scope="write")
    def pay(invoice: int) -> None:
        """Pay an invoice."""
        finish.wait(60)

    team.configure()
    slack.start_bot()
    team.ask(Calls(("pay", {"invoice": 7})))
    slack.message("Queued")
    team.start(tools=[pay])
    slack.message("Waiting for approval")
    slack.click(ANN, slack.card(), "sayso_approve")
    slack.message("Working")
    finish.set()


def test_the_record_shows_what_tells_failed_writes_apart_and_cuts_between_words(team, slack):
    @tool(scope="write")
    def write_to(to: str, subject: str, body: str) -> None:
        """Write to someone."""
        raise ToolError("No.")

    team.start(ALLOW_ALL, tools=[write_to])
    slack.start_bot()
    subjects = {"ann": "Hello", "bob": "About the contract that has unfortunately ended"}
    letters = [{"to": to, "subject": subject, "body": "Same"} for to, subject in subjects.items()]
    team.ask(script(f"for letter in {letters}: call('write_to', letter)"))
    record = slack.message("write_to: 2 failed").plain
    assert "subject: Hello" in record
    assert "to: bob, subject: About the contract that has…" in record
    assert "Same" not in record


def test_a_run_whose_writes_were_all_declined_does_not_look_like_a_success(team, slack, office):
    team.start(tools=office.tools)
    slack.start_bot()
    team.decline(team.ask(Calls(email("ann"))).card())
    assert "✅" not in slack.message("*Not done*: nothing was changed, 1 declined").plain


def test_an_edit_brings_a_reminder_only_if_it_voids_votes(team, slack, office):
    two_of = '[approvals]\napprovers = ["U0ANN", "U0BOB"]\nchannel = "C0APPROVALS"\nquorum = 2'
    team.start(two_of, tools=office.tools)
    slack.start_bot()
    run = team.ask(Calls(refund(7, 50)))
    card = slack.card()
    team.edit(run.card().items[0], "U0BOB", amount=60)
    slack.settle()
    assert len(slack.messages("C0APPROVALS")) == 1
    team.approve(run.card())
    team.edit(run.card().items[0], "U0BOB", amount=70)
    reminder = slack.message("Still waiting")
    assert reminder.thread_ts == card.ts
    assert ANN in reminder.live.mentions


def test_an_answer_that_was_cut_off_is_posted_and_not_headed_done(team, slack):
    team.start()
    slack.start_bot()
    team.ask(CutOff(text="The first half"))
    for words in ("The first half", "cut off before it had finished", "Failed"):
        slack.message(words)
