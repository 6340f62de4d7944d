"""Jobs of real size: the limits, `call_each`, and what else goes side by side."""

import threading

import pytest

from sayso import Context, ToolError, tool
from sayso.audit.integrity.verify import verify
from sayso.audit.search import query
from sayso.audit.search.filters import Filter
from sayso_testing.model_server import Calls
from sayso_testing.playbooks import do, playbook
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN, on_both_databases, script
from sayso_testing.waiting import until

PATIENCE = 20
ALLOWED = '[[rules]]\ntools = ["move"]\naction = "allow"\n'
BY_FOUR = "[tools.move]\nconcurrency = 4\n"
FACTS = '[facts.customer]\ntools = ["move"]\nread = "fetch"\narguments.n = "args.n"\n'


class Customers:
    """Its calls return only once `together` of them are under way, except for those in `alone`."""

    def __init__(self, together=1, *, alone=(), failing=()):
        self.moved, self.most = [], 0
        self.before = lambda n: None
        barrier, under_way = threading.Barrier(together), set()

        def meet(n):
            under_way.add(n)
            self.most = max(self.most, len(under_way))
            if n not in alone:
                barrier.wait(PATIENCE)
            self.before(n)
            under_way.discard(n)
            if n in failing:
                raise ToolError("No such customer.")
            return n

        @tool(scope="read")
        def fetch(n: int, padding: int = 0) -> list:
            """Read one customer."""
            return [meet(n), "." * padding]

        @tool(scope="write")
        def move(n: int) -> int:
            """Move one customer."""
            self.moved.append(meet(n))
            return n

        @tool(scope="write", preview=lambda n: f"Drops {meet(n)}")
        def drop(n: int) -> None:
            """Drop one customer."""

        self.tools = [fetch, move, drop]


def each(name, count):
    return script(f"print(*(e['ok'] for e in call_each({name!r}, [{{'n': n}} for n in range({count})])))")


def test_the_model_is_told_the_limits_and_the_means_of_a_large_job_beforehand(team):
    team.start("[limits]\nrun_calls = 321\nrun_approvals = 123\nscript_calls = 45", tools=Customers().tools)
    team.ask().ended()
    told = (
        "321 calls",
        "123 may need approval",
        "45 calls",
        "call_each",
        "sleep",
        "pages",
        "shape is unknown",
    )
    assert [each for each in told if each not in team.model.requests[0].seen.system] == []


def test_a_thousand_writes_take_one_card_with_no_settings(team):
    team.start(tools=(customers := Customers()).tools)
    run = team.ask(script("for n in range(1000): call('move', {'n': n})"))
    team.approve(run.card())
    assert (run.ended().job.ending, len(run.cards()), customers.moved) == ("done", 1, [*range(1000)])


def test_a_call_each_counts_once_and_an_asked_call_not_at_all(team):
    team.start("[limits]\nscript_calls = 1", tools=Customers().tools)
    code = "call_each('fetch', [{'n': 1}, {'n': 2}])\nfor n in range(3): call('move', {'n': n})"
    team.approve((run := team.ask(script(code))).card())
    assert run.outcomes() == ["ok"] * 5


def test_a_script_with_too_many_reads_is_told_of_call_each_before_it_writes(team):
    team.start("[limits]\nscript_calls = 2", tools=(customers := Customers()).tools)
    run = team.ask(script("for n in range(3): call('move', {'n': n}); call('fetch', {'n': n})"))
    run.ended()
    error = run.calls()[0].envelope["error"]
    assert (error["code"], "call_each" in error["message"], customers.moved) == (
        "script_call_limit",
        True,
        [],
    )


def test_a_playbook_is_not_bound_by_the_cap_on_scripts(team):
    source = "for n in range(3): call('fetch', {'n': n})"
    team.start(playbook(team.folder, source) + "[limits]\nscript_calls = 1", tools=Customers().tools)
    assert do(team).outcomes() == ["ok"] * 3


def test_a_call_each_that_would_pass_the_runs_limit_is_not_begun(team):
    team.start(f"{ALLOWED}[limits]\nrun_calls = 5", tools=(customers := Customers()).tools)
    run = team.ask(each("move", 9))
    assert (run.printed().split(), run.outcomes(), customers.moved) == (["False"] * 9, ["run_call_limit"], [])


def test_reads_go_eight_at_a_time_and_come_back_in_order(team):
    team.start(tools=(customers := Customers(8)).tools)
    run = team.ask(
        script("print([e['result'][0] for e in call_each('fetch', [{'n': n} for n in range(40)])])")
    )
    assert (run.printed(), customers.most) == (f"{[*range(40)]}\n", 8)
    assert not verify(team.db, None, lambda *_: None).faults


def test_large_results_all_arrive(team):
    team.start(tools=Customers().tools)
    code = (
        "for e in call_each('fetch', [dict(n=n, padding=600_000) for n in range(5)]): print(e['result'][0])"
    )
    assert team.ask(script(code)).printed().split() == [*"01234"]


def test_a_read_that_fails_stops_no_other(team):
    team.start(tools=Customers(failing=[1]).tools)
    assert team.ask(each("fetch", 12)).outcomes() == ["ok", "tool_failed"] + ["ok"] * 10


@pytest.mark.parametrize(
    ("given", "said"), [("[]", "[]"), ("{'n': 1}", "then a list"), ("[3]", "invalid_arg")]
)
def test_odd_arguments_get_a_plain_answer(team, given, said):
    team.start(tools=Customers().tools)
    code = f"try: print(call_each('fetch', {given}))\nexcept TypeError as error: print(error)"
    assert said in team.ask(script(code)).printed()


def test_writes_go_one_by_one_by_default(team):
    team.start(ALLOWED, tools=(customers := Customers()).tools)
    team.ask(each("move", 12)).ended()
    assert (customers.moved, customers.most) == ([*range(12)], 1)


@pytest.mark.parametrize("more", ["", 'rate = "1000/s"\n', '[limits]\nwarm_wait = "0s"'])
def test_approved_writes_go_side_by_side_on_one_card_where_an_admin_says_so(team, more):
    team.start(BY_FOUR + more, tools=(customers := Customers(4)).tools)
    team.approve((run := team.ask(each("move", 12))).card())
    assert (run.ended().job.ending, len(run.cards()), sorted(customers.moved)) == ("done", 1, [*range(12)])


def test_after_an_allowed_write_fails_the_rest_are_skipped(team):
    team.start(ALLOWED, tools=Customers(failing=[1]).tools)
    assert team.ask(each("move", 4)).outcomes() == ["ok", "tool_failed", "skipped", "skipped"]


@on_both_databases
@pytest.mark.parametrize("warm_wait", ["0s", "5m"])
def test_a_failure_holds_the_rest_although_the_writes_beside_it_succeeded(team, warm_wait):
    customers = Customers(4, failing=[1])
    team.start(f'{BY_FOUR}[limits]\nwarm_wait = "{warm_wait}"', tools=customers.tools)
    run = team.ask(each("move", 8))

    def end_after_the_failure(n):
        if n != 1:
            until(lambda: run.calls()[2].outcome == "tool_failed", "the failure")

    customers.before = end_after_the_failure
    team.approve(run.card())
    until(lambda: run.events("hold.%"), "the hold")
    held = run.card()
    assert sorted(customers.moved) == [0, 2, 3]
    team.approve(held)
    assert (run.outcomes(), len(run.events("hold.%"))) == (["ok", "tool_failed"] + ["ok"] * 6, 1)


def test_an_allowed_write_does_not_begin_beside_an_edited_one(team):
    team.start(f'{BY_FOUR}{ALLOWED}when = "args.n == 1"', tools=(customers := Customers()).tools)
    run = team.ask(each("move", 2))
    team.edit(run.card().items[0], n=7)
    team.approve(run.card())
    until(lambda: len(run.cards()) == 2, "a card for the allowed write")
    assert customers.moved == [7]


def test_a_write_repeated_in_a_call_each_runs_once(team):
    team.start(BY_FOUR, tools=(customers := Customers()).tools)
    run = team.ask(script("call_each('move', [{'n': n} for n in (0, 1, 2, 1)])"))
    team.approve(run.card())
    assert (run.outcomes(), sorted(customers.moved)) == (["ok"] * 3 + ["duplicate_call"], [0, 1, 2])
    assert "succeeded" in run.calls()[-1].envelope["error"]["message"]


def test_a_lists_facts_are_fetched_side_by_side_and_once(team):
    team.start(FACTS, tools=(customers := Customers(8, alone=[0])).tools)
    run = team.ask(script("for n in range(25): call('move', {'n': n})"))
    assert (len(run.card().items), customers.most, len(run.events("fact.%"))) == (25, 8, 25)


@on_both_databases
def test_a_rehearsal_makes_its_reads_eight_at_a_time(team):
    team.start(tools=(customers := Customers(8)).tools)
    code = (
        "call('move', {'n': 99})\nfound = call_each('fetch', [{'n': n} for n in range(16)])\n"
        "call_each('move', [{'n': each['result'][0]} for each in found])"
    )
    listed = [item.arguments["n"] for item in team.ask(script(code)).card().items]
    assert (listed, customers.most) == ([99, *range(16)], 8)


@on_both_databases
def test_a_lists_dry_runs_go_eight_at_a_time(team):
    team.start(tools=(customers := Customers(8)).tools)
    assert (len(team.ask(each("drop", 16)).card().waiting), customers.most) == (16, 8)


def test_an_admin_sets_how_many_dry_runs_go_side_by_side(team):
    team.start("[tools.drop]\nconcurrency = 3", tools=(customers := Customers(3)).tools)
    assert (len(team.ask(each("drop", 6)).card().waiting), customers.most) == (6, 3)


def test_an_approved_write_starts_while_long_lists_have_every_thread(team, office):
    customers, released = Customers(), threading.Event()
    customers.before = lambda n: n < 3 or released.wait(2 * PATIENCE)
    team.start(
        f'{ALLOWED}[worker]\nthreads = 2\n[limits]\nwarm_wait = "0s"', tools=customers.tools + office.tools
    )
    card = (single := team.ask(script("call('send_email', {'to': 'a'})"))).card()
    lists = []
    try:
        for user in (ANN, BOB):
            lists.append(team.ask(each("move", 8), user=user))
            until(lambda: len(customers.moved) == 3 * len(lists), "the list to be under way")
        team.approve(card)
        single.ended()
        assert (office.emailed, len(customers.moved)) == (["a"], 6)
    finally:
        released.set()
    assert [run.ended().job.ending for run in lists] == ["done"] * 2


def test_an_approved_write_starts_while_there_are_more_lists_than_a_worker_holds(team, office, monkeypatch):
    monkeypatch.setattr("sayso.worker.capacity.LIST_PAUSE", 0.5)
    moved, released = [], threading.Event()

    @tool(scope="write")
    def move(n: int, ctx: Context) -> None:
        """Move one customer."""
        moved.append((ctx.run_id, n))
        if n >= 2:
            released.wait(0.5)  # So slow that no list ends before it is released.

    team.start('[worker]\nthreads = 2\n[limits]\nwarm_wait = "0s"', tools=[move, *office.tools])
    people = {ANN: BOB, BOB: ANN, CAT: ANN, DAN: ANN, ADMIN: ANN}
    lists = [team.ask(each("move", 60), user=user) for user in people]
    cards = [run.card() for run in lists]
    team.set_person("U0EVE", "member")
    card = (single := team.ask(script("call('send_email', {'to': 'a'})"), user="U0EVE")).card()
    try:
        for listed, approver in zip(cards, people.values(), strict=True):
            team.approve(listed, user=approver)
        until(lambda: len(dict(moved)) == len(lists), "every list to be under way")
        team.approve(card)
        single.ended()
        assert (office.emailed, [run.row.ended_at for run in lists]) == (["a"], [None] * 5)
    finally:
        released.set()
    assert [run.ended().job.ending for run in lists] == ["done"] * 5
    assert len(set(moved)) == len(moved) == 5 * 60


@pytest.mark.parametrize("limit", ["run_calls", "run_approvals"])
def test_a_refusal_at_a_runs_limit_says_what_would_help(team, limit):
    team.start(f"[limits]\n{limit} = 1", tools=Customers().tools)
    run = team.ask(Calls(("move", {"n": 1})), Calls(("move", {"n": 2})))
    team.approve(run.card())
    run.ended()
    assert f"a new task, or an admin to raise {limit}" in run.calls()[-1].envelope["error"]["message"]


def test_an_approved_write_starts_beside_its_requesters_own_long_list(team, office):
    customers, released = Customers(), threading.Event()
    customers.before = lambda n: n < 3 or released.wait(2 * PATIENCE)
    team.start(
        f'{ALLOWED}[worker]\nthreads = 2\n[limits]\nwarm_wait = "0s"', tools=customers.tools + office.tools
    )
    card = (single := team.ask(script("call('send_email', {'to': 'a'})"))).card()
    single.parked()
    try:
        listed = team.ask(each("move", 8))
        until(lambda: len(customers.moved) == 3, "the list to be under way")
        team.approve(card)
        single.ended()
        assert (office.emailed, len(customers.moved)) == (["a"], 3)
    finally:
        released.set()
    assert listed.ended().job.ending == "done"


def test_one_persons_lists_leave_a_thread_for_other_people(team):
    customers, released = Customers(), threading.Event()
    customers.before = lambda n: n < 5 or released.wait(2 * PATIENCE)
    team.start('[worker]\nthreads = 2\n[limits]\nwarm_wait = "0s"', tools=customers.tools)
    lists = [team.ask(each("move", count)) for count in (7, 8)]
    first, second = (run.card() for run in lists)
    try:
        team.approve(first)
        until(lambda: len(customers.moved) == 5, "the first list to be under way")
        team.approve(second)
        until(lambda: team.worker.capacity._giving_way, "the second list to give way")
        assert len(customers.moved) < 10
    finally:
        released.set()
    assert [run.ended().job.ending for run in lists] == ["done"] * 2


@pytest.mark.parametrize("warm_wait", ["0s", "5m"])
def test_a_call_each_that_is_sent_back_runs_only_as_revised(team, warm_wait):
    toml = f'[tools.move]\nconcurrency = 4\n[limits]\nwarm_wait = "{warm_wait}"'
    team.start(toml, tools=(customers := Customers()).tools)
    run = team.ask(each("move", 12), each("move", 5))
    team.click(first := run.card(), approve=False, reason="Only the first five", changes=True)
    until(lambda: len(run.cards()) == 2, "the revised card")
    team.click(first)
    revised = run.card()
    assert (len(revised.items), customers.moved) == (5, [])
    team.approve(revised)
    assert (run.ended().job.ending, sorted(customers.moved)) == ("done", [*range(5)])
    assert not verify(team.db, None, lambda *_: None).faults


@on_both_databases
def test_calls_that_were_never_made_are_on_record_in_the_order_of_their_card(team):
    team.start(tools=Customers().tools)
    team.click((run := team.ask(each("move", 12))).card(), approve=False, reason="No", changes=True)
    run.ended()
    found = query.matching(team.db, Filter())
    assert [call["arguments"]["n"] for call in found if call["tool"] == "move"] == [*range(12)]
