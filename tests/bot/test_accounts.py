"""A call can act as the person who asked, and what it reads is then theirs."""

import re
import time

import pytest

from sayso import Context, tool
from sayso.audit.records import records_of, rows_by_id
from sayso.base.refusals import Refused
from sayso.config import ConfigError, parse_config
from sayso.gate.result_shapes import result_shapes
from sayso.policy.accounts import Account
from sayso.policy.lint import lint
from sayso.policy.rules import Policy
from sayso.runs.starting import Firing, Slot, Task, start_run
from sayso.store.tables import AskedSchedule
from sayso.tools.definition import Requester
from sayso.tools.registry import as_tool
from sayso.what_if.replay import Replay
from sayso.worker.schedules import start_due
from sayso_bot.cards.editing.form import EditForm
from sayso_bot.cards.layout.calls import notes_on
from sayso_testing.browser import browser_page
from sayso_testing.crm import crm  # noqa: F401
from sayso_testing.manual import Page
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.screen import Screen
from sayso_testing.team import ANN, APPROVALS, CAT, DAN, RunHandle, script
from sayso_testing.timed_undos import time_is_up
from sayso_testing.waiting import until

MANUAL = Page("how-to/act-as-the-requester.md")
LOGINS = '[logins.hr]\nU0CAT = "cat"\nU0ANN = "ann"\n'
PINS = '[tools."hr_*"]\npin = { actor = "person.logins.hr" }\n'
FACT = """
[facts.slip]
tools = ["hr_book"]
read = "hr_payslip"
show.Payslip = "facts.slip"
"""
READ, BOOK = Calls(("hr_payslip", {})), Calls(("hr_book", {"days": 2}))
ANNOUNCE = Calls(("announce", {"text": "Cat earns 4321."}))
MAY_ANNOUNCE = '[[rules]]\ntools = ["announce"]\naction = "allow"\n'


class Hr:
    def __init__(self):
        self.heard, self.announced = [], []

        @tool(scope="read")
        def hr_payslip(actor: str) -> str:
            """Read a payslip."""
            self.heard.append(("read", actor))
            return f"{actor} earns 4321"

        def dry_run(ctx: Context, actor: str) -> str:
            self.heard.append(("dry run", actor, ctx.person.id))
            return "Books leave."

        @tool(scope="write", preview=dry_run)
        def hr_book(actor: str, days: int) -> str:
            """Book leave."""
            self.heard.append(("book", actor))
            return "ok"

        @tool(scope="read")
        def whoami(ctx: Context) -> list:
            """Say who asks."""
            return [ctx.person.id, ctx.person.name, ctx.person.email, ctx.person.logins]

        @tool(scope="write")
        def announce(text: str) -> None:
            """Tell everyone."""
            self.announced.append(text)

        self.tools = [hr_payslip, hr_book, whoami, announce]


@pytest.fixture
def hr(team):
    hr = Hr()
    team.start(LOGINS + PINS, tools=hr.tools)
    return hr


def ask_in_slack(slack, *turns, user=CAT):
    slack.team.model.brain = playing(*turns)
    slack.command(user, "C0SUPPORT", "/sayso", "Look it up")


def test_a_plugin_is_told_who_asks(team, slack, hr):
    slack.start_bot()
    ask_in_slack(slack, Calls(("whoami", {})), Say("It is you."))
    slack.message("It is you.", "C0SUPPORT")
    id, name, email, logins = slack.runs()[0].calls()[0].envelope["result"]
    assert (id, name[:3], email, logins) == (CAT, "Cat", "cat@example.com", {"hr": "cat"})


def test_a_rule_reads_the_person(team, hr):
    team.start(LOGINS + '[[rules]]\ntools = ["whoami"]\nwhen = "!has(person.logins.hr)"\naction = "deny"')
    outcomes = [team.ask(Calls(("whoami", {})), user=user).outcomes() for user in (CAT, DAN)]
    assert outcomes == [["ok"], ["not_permitted"]]


def test_the_model_is_not_told_of_a_pinned_argument(team, hr):
    assert team.ask(READ).outcomes() == ["ok"]
    assert hr.heard == [("read", "cat")]
    assert "hr_payslip" in (asked := str(team.model.requests[0]))
    assert not re.search(r"\bactor\b", asked)


def test_the_model_cannot_set_a_pinned_argument(team, hr):
    assert team.ask(Calls(("hr_payslip", {"actor": "ann"}))).outcomes() == ["not_permitted"]
    assert not hr.heard


def test_pinning_another_argument_does_not_lift_a_pin(team, hr):
    team.start(LOGINS + PINS + '[tools.hr_book]\npin = { days = "1" }')
    run = team.ask(Calls(("hr_book", {"actor": "ann"})))
    assert run.outcomes() == ["not_permitted"]


def test_an_empty_pin_exempts_a_tool():
    config = parse_config(APPROVALS + LOGINS + PINS + "[tools.hr_holidays]\npin = {}")
    assert config.tool_settings("hr_holidays").pin == {}


def test_another_spelling_cannot_stand_in_for_a_pinned_argument():
    account = Account(Requester(CAT), pins={"actor": "cat"})
    assert "Sayso sets actor" in account.why_not({"actor": "cat", "Actor": "ann"})


def test_no_key_that_a_persons_account_read_reaches_their_next_run(team):
    reads = iter(range(2))

    @tool(scope="read")
    def hr_cases(actor: str) -> dict:
        """List open cases."""
        return {"dismissal": "open", "read": next(reads)}

    team.start(LOGINS + PINS, tools=[hr_cases])
    for _ in range(2):
        assert team.ask(Calls(("hr_cases", {}))).outcomes() == ["ok"]
    with team.db.read() as tx:
        assert result_shapes(tx, [as_tool(hr_cases).spec], CAT) == {}


def test_an_edit_cannot_change_a_pinned_argument(team, hr):
    (item,) = team.ask(BOOK).card().items
    assert "Sayso sets actor" in team.try_edit(item, actor="ann").reason


def test_an_edited_call_keeps_its_account_and_gets_its_facts(team, hr):
    team.start(LOGINS + PINS + FACT)
    run = team.ask(BOOK)
    team.edit(run.card().items[0], days=3)
    (item,) = run.card().items
    assert (item.facts.account, item.facts.shown) == ("cat", {"Payslip": "cat earns 4321"})


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("person.logins.hr", "Dan has no login for hr. An admin can add U0DAN to [logins.hr]"),
        ("person.email", "Slack has given no email for Dan"),
        ("''", "gives nothing for Dan"),
    ],
)
def test_a_missing_value_refuses_the_call_before_anyone_is_asked(team, hr, value, cause):
    team.start(LOGINS + PINS.replace("person.logins.hr", value))
    run = team.ask(BOOK, user=DAN)
    assert (run.outcomes(), run.cards(), hr.heard) == (["not_permitted"], [], [])
    assert cause in run.calls()[0].envelope["error"]["message"]


def test_a_call_its_fact_and_its_dry_run_act_as_the_requester_and_not_the_approver(team, hr):
    team.start(LOGINS + PINS + FACT)
    run = team.ask(script("for days in (1, 2):\n    call('hr_book', {'days': days})"))
    team.approve(run.card(), ANN)
    assert (run.outcomes(), len(run.cards())) == (["ok", "ok"], 1)
    assert set(hr.heard) == {("read", "cat"), ("dry run", "cat", CAT), ("book", "cat")}


@pytest.mark.parametrize(("user", "undone"), [(CAT, [("book", "cat")]), (ANN, [])])
def test_only_the_person_whose_account_made_a_write_can_undo_it(team, hr, user, undone):
    undo = '[tools.hr_book]\nundo.tool = "hr_book"\nundo.arguments = { days = "-args.days" }'
    team.start(LOGINS + PINS + undo)
    run = team.ask(BOOK)
    team.approve(run.card(), ANN)
    run.ended()
    hr.heard.clear()
    undoing = RunHandle(team, team.service.undos.start(run.id, user, "key").run_id)
    if undone:
        team.approve(undoing.card(), ANN)
    undoing.ended()
    assert [each for each in hr.heard if each[0] == "book"] == undone


def test_a_timed_undo_acts_as_the_account_that_made_the_write(team, hr):
    undo = '[tools.hr_book]\nundo = { tool = "hr_book", arguments.days = "-args.days" }\n'
    team.start(f'{LOGINS}{PINS}{undo}[[rules]]\ntools = ["hr_book"]\naction = "approve"\nundo_after = "4h"')
    team.approve((run := team.ask(BOOK)).card(), ANN)
    run.ended()
    assert time_is_up(team, run).outcomes() == ["ok"]
    assert [each for each in hr.heard if each[0] == "book"] == [("book", "cat")] * 2


def test_a_card_names_the_account_that_only_its_fact_uses(team, hr):
    team.start(LOGINS + PINS + FACT.replace("hr_book", "announce"))
    card = team.ask(ANNOUNCE).card()
    assert "cat" in str(notes_on(card, card.items[0])["👤 Looked up as"])


def test_an_approval_is_bound_to_the_account_of_its_fact(team, hr):
    fact = FACT.replace("hr_book", "announce").replace('"facts.slip"', '"facts.slip.size() > 0"')
    team.start(LOGINS + PINS + fact)
    first = (run := team.ask(ANNOUNCE)).card()
    team.start(LOGINS.replace('"cat"', '"boss"') + PINS + fact)
    team.approve(first)
    (item,) = run.card().items
    assert (item.facts.read_as, hr.announced) == ("boss", [])
    assert "The account that looks things up for it changed" in item.asked_again


def test_an_earlier_state_is_read_as_the_requester(team, crm):  # noqa: F811
    team.start(f'{LOGINS}{crm.toml}person_headers.Sudo = "person.logins.hr"')
    team.approve((run := team.ask(Calls(("crm_patch", {"id": 2, "is_active": False})))).card(), ANN)
    assert run.outcomes() == ["ok"]
    assert set(zip(crm.methods, crm.sudo, strict=True)) == {("GET", "cat"), ("PATCH", "cat")}


@pytest.mark.parametrize(
    "turns", [(READ, ANNOUNCE), (script("call('announce', {'text': call('hr_payslip', {})['result']})"),)]
)
def test_a_rule_cannot_pass_on_what_a_persons_account_read_without_them(team, hr, turns):
    team.start(LOGINS + PINS + MAY_ANNOUNCE)
    card = (run := team.ask(*turns)).card()
    assert isinstance(team.click(card, ANN), Refused)
    assert not hr.announced
    team.approve(card, CAT)
    run.ended()
    assert len(hr.announced) == 1


def card_for_approvers(run):
    until(lambda: len(run.cards()) == 2, "a second card")
    assert [each.channels for each in run.cards()] == [[None], ["C0APPROVALS"]]
    return run.card()


@pytest.mark.parametrize(
    ("rule", "call"),
    [
        ("", ANNOUNCE),
        (MAY_ANNOUNCE + '[tools.announce]\ntargets = ["text"]', ANNOUNCE),
        ('[[rules]]\ntools = ["whoami"]\naction = "approve"', Calls(("whoami", {}))),
    ],
    ids=["write", "doubted target", "read"],
)
def test_approvers_are_asked_after_a_personal_read_only_once_the_requester_agrees(team, hr, rule, call):
    team.start(LOGINS + PINS + rule)
    first = (run := team.ask(READ, call)).card()
    assert (list(first.channels), type(team.click(first, ANN))) == ([None], Refused)
    team.start(LOGINS + PINS + rule)
    team.approve(first, CAT)
    second = card_for_approvers(run)
    assert (type(team.click(second, CAT)), hr.announced) == (Refused, [])
    team.approve(second, ANN)
    assert (run.outcomes(), len(run.cards())) == (["ok", "ok"], 2)


def test_approvers_never_see_a_call_that_the_requester_kept_back(team, slack, hr):
    slack.start_bot()
    both = Calls(("announce", {"text": "Payday is Friday."}), ("announce", {"text": "Cat earns 4321."}))
    ask_in_slack(slack, READ, both, Say("Done."))
    assert "you see it first" in slack.card(slack.dm(CAT)).plain
    assert not slack.messages("C0APPROVALS")
    team.click(slack.runs()[0].card(), CAT, unticked=[2])
    card = slack.card("C0APPROVALS")
    slack.click(ANN, card, "sayso_approve")
    slack.message("Done.", slack.dm(CAT))
    slack.settle()
    assert hr.announced == ["Payday is Friday."]
    assert not [each for each in slack.messages("C0APPROVALS") if "4321" in each.plain]


@pytest.mark.parametrize("rule", ["", MAY_ANNOUNCE], ids=["approve", "allow"])
def test_a_replay_agrees_with_the_cards_that_followed_a_personal_read(team, hr, rule):
    team.start(LOGINS + PINS + rule)
    card = (run := team.ask(READ, ANNOUNCE)).card()
    team.start(LOGINS + PINS + rule)
    team.approve(card, CAT)
    if not rule:
        team.approve(card_for_approvers(run), ANN)
    assert run.outcomes() == ["ok", "ok"]
    replay = Replay(team.db, team.core.settings.config, [as_tool(each).spec for each in hr.tools])
    assert ([*replay.differences()], replay.judged) == ([], 2)


def test_a_script_that_passes_on_a_personal_read_needs_one_click_from_each(team, hr):
    code = "slip = call('hr_payslip', {})['result']\nfor n in '12':\n    call('announce', {'text': slip + n})"
    team.approve((run := team.ask(script(code))).card(), CAT)
    team.approve(card_for_approvers(run), ANN)
    run.ended()
    assert (len(hr.announced), len(run.cards())) == (2, 2)


def test_a_schedule_from_a_dm_reads_as_its_person_and_answers_there(team, slack, hr):
    slack.start_bot()
    run = team.ask(Calls(("schedule_task", {"task": "Slip", "cron": "0 9 * * 1"})), channel=slack.dm(CAT))
    team.approve(run.card(), CAT)
    run.ended()
    team.model.brain = playing(READ, Say("You earn 4321."))
    with team.db.write() as tx:
        tx.update(AskedSchedule, {"user": CAT}, {"next_at": time.time() - 1})
    start_due(team.core)
    slack.message("You earn 4321.", slack.dm(CAT))
    slack.settle()
    assert (hr.heard, slack.messages("C0SUPPORT")) == ([("read", "cat")], [])


@pytest.mark.parametrize(
    "starter",
    [
        {"origin": "trigger", "firing": Firing("disk", "key"), "shared": "{}"},
        {"origin": "schedule", "slot": Slot("weekly", time.time())},
    ],
    ids=["trigger", "schedule"],
)
def test_a_task_that_starts_by_itself_keeps_a_personal_read_out_of_its_channel(team, slack, hr, starter):
    team.start(LOGINS + PINS + MAY_ANNOUNCE)
    slack.start_bot()
    team.model.brain = playing(READ, ANNOUNCE, Say("You earn 4321."))
    start_run(team.core, Task("key", CAT, "Look it up", channel="C0SUPPORT", **starter))
    slack.click(CAT, slack.card(slack.dm(CAT)), "sayso_approve")
    slack.message("You earn 4321.", slack.dm(CAT))
    slack.settle()
    assert hr.heard == [("read", "cat")]
    assert not [each for each in slack.messages("C0SUPPORT") if "4321" in each.plain]


def test_a_follow_up_cannot_pass_it_on_either(team, hr):
    team.start(LOGINS + PINS + MAY_ANNOUNCE)
    team.ask(READ, Say("You earn 4321."), channel="D0CAT", thread_ts="1.1").ended()
    assert team.ask(ANNOUNCE, channel="D0CAT", thread_ts="2.2").outcomes() == ["ok"]
    team.ask(ANNOUNCE, channel="D0CAT", thread_ts="1.1").card()
    assert len(hr.announced) == 1


def test_a_write_that_comes_before_any_personal_result_needs_no_card(team, hr):
    team.start(LOGINS + PINS + MAY_ANNOUNCE + FACT.replace("hr_book", "announce"))
    assert team.ask(ANNOUNCE, READ).outcomes() == ["ok", "ok"]


def test_the_card_that_would_pass_it_on_is_in_the_dm_alone(team, slack, hr):
    team.start(LOGINS + PINS + MAY_ANNOUNCE + FACT.replace("hr_book", "announce"))
    slack.start_bot()
    ask_in_slack(slack, READ, ANNOUNCE, Say("Done."))
    card = slack.card(slack.dm(CAT))
    assert "could pass on what the requester's own account has read" in card.plain
    with browser_page(390) as page:
        screen = Screen(page, slack)
        page.goto(f"{slack.url}?user={CAT}&channel={slack.dm(CAT)}")
        page.get_by_role("button", name="1 reply").click()
        screen.shows(page.locator("body"), "Looked up as", "passing-on-390")
    slack.settle()
    assert not [
        each for name in ("C0SUPPORT", "C0APPROVALS") for each in slack.messages(name) if "4321" in each.plain
    ]


def test_the_audit_record_names_the_account(team, hr):
    run = team.ask(READ, Calls(("whoami", {})))
    run.ended()
    with team.db.read() as tx:
        rows = rows_by_id(tx, [call.id for call in run.calls()])
    assert [record["account"] for record in records_of(team.db, rows)] == ["cat", None]


def test_an_approval_does_not_carry_over_to_another_login(team, hr):
    run = team.ask(BOOK)
    card = run.card()
    team.start(LOGINS.replace('"cat"', '"boss"') + PINS)
    team.click(card)
    assert run.outcomes() == ["not_permitted"]
    assert "book" not in [each[0] for each in hr.heard]


def test_the_answer_and_the_files_go_to_the_requesters_dm(team, slack, hr):
    slack.start_bot()
    code = "save_file('slip.txt', call('hr_payslip', {})['result'])"
    ask_in_slack(slack, script(code), Say("You earn 4321."))
    slack.message("You earn 4321.", slack.dm(CAT))
    slack.settle()
    assert [bool(each.files) for each in slack.messages(slack.dm(CAT))].count(True) == 1
    (word,) = slack.messages("C0SUPPORT")
    assert "own account, so the answer is in their direct messages" in word.plain


@pytest.mark.parametrize(("user", "shown"), [(CAT, True), (ANN, False), (DAN, False)])
def test_details_shows_a_personal_read_to_its_requester_alone(team, slack, hr, user, shown):
    slack.start_bot()
    ask_in_slack(slack, READ, BOOK, Say("Booked."))
    slack.click(CAT, slack.card(slack.dm(CAT)), "sayso_approve")
    slack.click(ANN, slack.card("C0APPROVALS"), "sayso_approve")
    slack.click(user, slack.message("Sayso's record", slack.dm(CAT)), "sayso_details")

    def told():
        return "".join(each.plain for each in [*slack.ephemerals(user), slack.modal(user)] if each)

    until(lambda: "hr_book" in told() or "not yours" in told(), "Details to open")
    assert ("hr_payslip" in told()) == shown


def test_a_question_goes_to_the_requesters_dm(team, slack, hr):
    slack.start_bot()
    ask_in_slack(slack, READ, Calls(("ask_user", {"question": "Is 4321 right?"})), Say("Good."))
    slack.message("Is 4321 right?", slack.dm(CAT))
    assert not [each for each in slack.messages("C0SUPPORT") if "4321" in each.plain]


@pytest.mark.parametrize(("channel", "told"), [("C0SUPPORT", False), ("D0CAT", True)])
def test_a_follow_up_is_told_of_it_only_in_the_dm(team, hr, channel, told):
    team.ask(READ, Say("You earn 4321."), channel=channel, thread_ts="1.1").ended()
    team.ask(Say("Hello."), user=CAT if told else DAN, channel=channel, thread_ts="1.1").ended()
    assert ("4321" in str(team.model.requests[-1])) == told


def test_a_follow_up_is_not_told_a_pinned_value(team, hr):
    where = {"channel": "D0CAT", "thread_ts": "1.1"}
    team.approve((run := team.ask(BOOK, **where)).card())
    run.ended()
    team.ask(Say("Hello."), **where).ended()
    assert "days" in (asked := str(team.model.requests[-1])).partition(run.id)[2]
    assert not re.search(r"\bactor\b", asked)


def test_a_run_moves_after_a_card_in_its_thread_was_approved(team, slack, hr):
    rule = '[[rules]]\ntools = ["whoami"]\naction = "approve"\napprovers = ["requester"]'
    team.start(LOGINS + PINS + rule)
    slack.start_bot()
    ask_in_slack(slack, Calls(("whoami", {})), READ, Say("You earn 4321."))
    slack.click(CAT, slack.card("C0SUPPORT"), "sayso_approve")
    slack.message("You earn 4321.", slack.dm(CAT))
    slack.settle()
    assert not [each for each in slack.messages("C0SUPPORT") if "4321" in each.plain]


def test_the_edit_form_has_no_input_for_a_pinned_argument(team, hr):
    card = team.ask(BOOK).card()
    assert [block["label"]["text"] for block in EditForm(card, card.items[0])._inputs] == ["days"]


def test_a_fact_need_not_give_a_pinned_argument():
    policy = Policy(parse_config(APPROVALS + LOGINS + PINS + FACT))
    assert not [each for each in lint(policy, [as_tool(t).spec for t in Hr().tools], []) if each.is_error]


def test_a_card_elsewhere_does_not_show_an_earlier_step_of_that_account(team, hr):
    team.start(LOGINS + PINS + '[[rules]]\ntools = ["hr_book"]\nwhen = "args.days == 1"\naction = "allow"')
    reply = Calls(("hr_book", {"days": 1}), ("hr_book", {"days": 2}))
    (step,) = team.ask(reply, channel="C0APPROVALS").card().others
    assert (step.tool, step.arguments) == ("hr_book", None)


@pytest.mark.parametrize(
    ("toml", "error"),
    [
        ('[tools.a]\npin = { actor = "args.actor" }', "can read only person, and not args"),
        ('[logins.hr]\ncat = "cat"', "'cat' is not a member id"),
        ('[mcp.a]\ncommand = ["a"]\nperson_headers.Sudo = "person.id"', "headers go with url"),
        ('[mcp.a]\nurl = "http://a.test"\nheaders.sudo = "a"\nperson_headers.Sudo = "person.id"', "in both"),
    ],
)
def test_a_mistaken_setting_is_named(toml, error):
    with pytest.raises(ConfigError, match=error):
        Policy(parse_config(f"{APPROVALS}{toml}"))


@pytest.mark.parametrize(
    ("pin", "finding"),
    [
        ('actr = "person.id"', "actr is not an argument of hr_payslip. Did you mean actor?"),
        ('actor = "person.emial"', "person has no emial. Did you mean email?"),
        ('actor = "person.logins.hrr"', "there is no [logins.hrr]. Did you mean hr?"),
        ('actor = "person.name"', "anyone can change their name in Slack. Use person.email or a login."),
    ],
)
def test_check_finds_a_mistaken_pin(pin, finding):
    policy = Policy(parse_config(f"{APPROVALS}{LOGINS}[tools.hr_payslip]\npin = {{ {pin} }}"))
    assert [each.message for each in lint(policy, [as_tool(Hr().tools[0]).spec], [])] == [finding]


def test_the_manuals_oauth_settings_are_at_most_eight_lines():
    assert len(MANUAL.block("per_person").splitlines()) <= 8


def start_with_gitea(team, gitea, logins):
    """By the manual's own example."""
    example = MANUAL.block("person_headers")
    assert len([*filter(None, example.splitlines())]) <= 8
    ours = logins | {"gitea.json": gitea.document, "https://git.example.com/api/v1": gitea.api_url}
    for theirs, value in ours.items():
        example = example.replace(f'"{theirs}"', f'"{value}"')
    team.environ["GITEA_ADMIN_TOKEN"] = gitea.admin.token
    top, sections = example.split("\n\n")
    team.start(sections, top=top)


def test_two_people_who_ask_the_same_of_gitea_each_get_what_their_account_may_see(team, gitea):
    cat, dan = gitea.new_user("cat"), gitea.new_user("dan")
    gitea.api("POST", f"{gitea.new_repository(cat, 'hr')}/issues", cat, json={"title": "Salary 4321"})
    start_with_gitea(team, gitea, {"cat": cat.login, "dan": dan.login})
    question = Calls(("gitea_issueListIssues", {"owner": cat.login, "repo": "hr"}))
    told = {}
    for user in (CAT, DAN, ANN):
        (run := team.ask(question, user=user)).ended()
        told[user] = run.calls()[0].envelope
    assert told[CAT]["result"]["body"][0]["title"] == "Salary 4321"
    assert "answered 404" in told[DAN]["error"]["message"]
    assert "Ann has no login for gitea" in told[ANN]["error"]["message"]


@pytest.mark.slow
def test_an_issue_is_filed_in_gitea_as_the_account_that_the_card_names(team, slack, gitea):
    cat = gitea.new_user("cat")
    repository = gitea.new_repository(cat, "hr")
    start_with_gitea(team, gitea, {"cat": cat.login})
    slack.start_bot()
    with browser_page() as page:
        screen = Screen(page, slack)
        issue = {"owner": cat.login, "repo": "hr", "title": "Leave in May"}
        screen.ask("File my leave", Calls(("gitea_issueCreateIssue", issue)))
        screen.shows(screen.card, f"{cat.login} at gitea", "account-card")
        screen.press(screen.card, "Approve")
        slack.message("Done.", slack.dm(CAT))
        page.goto(f"{slack.url}?user={CAT}&channel=C0SUPPORT")
        screen.shows(screen.card, "own account", "account-thread")
        page.goto(f"{slack.url}?user={CAT}&channel={slack.dm(CAT)}")
        screen.shows(page.locator("body"), "so this run has moved here", "account-dm")
    assert gitea.api("GET", f"{repository}/issues", cat)[0]["user"]["login"] == cat.login
