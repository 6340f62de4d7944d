"""`sayso check`."""

import pytest

NOTE = '''
@tool(scope="write", schema={"type": "object", "properties": {"text": {"type": "string"}}})
def note(**arguments):
    """Leave a note."""
'''
DOWN = '[mcp.files]\ncommand = ["./absent"]\n'


def rule(tools="refund", action="deny", when=None, more=""):
    condition = f"when = '''{when} '''" if when else ""
    return f'[[rules]]\ntools = ["{tools}"]\naction = "{action}"\n{condition}\n{more}\n'


LAST = rule(action="approve")
BUDGET = 'budget = { sum = "args.amount", max = 300 }'


def check(folder, toml, *options):
    folder.configure(toml, plugin=NOTE)
    result = folder.run("check", *options)
    result.findings = [line for line in result.out.splitlines() if line.startswith(("error:", "warning:"))]
    return result


def test_each_tool_is_listed_with_its_policy_and_no_service_or_key_is_needed(folder):
    del folder.environ["TEST_MODEL_KEY"]
    folder.environ |= {"DATABASE_URL": f"sqlite:///{folder.path}/new/x.db", "REDIS_URL": "nonsense"}
    result = check(folder, rule(when="args.amount > 500") + rule(action="allow", more=BUDGET) + LAST)
    assert result.status == 0
    assert [" ".join(line.split()) for line in result.out.splitlines()[1:7]] == [
        "lookup read default runs",
        "note write default needs approval by 1 of U0ANN, U0BOB in C0APPROVALS",
        "refund write rules[1] denied when args.amount > 500",
        "rules[2] runs within a budget of args.amount up to 300 per requester in 1 day",
        "rules[3] needs approval by 1 of U0ANN, U0BOB in C0APPROVALS",
        "send_email write default needs approval by 1 of U0ANN, U0BOB in C0APPROVALS",
    ]
    assert not (folder.path / "new").exists()
    assert not folder.model.requests


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        (rule("refnud"), '"refnud" matches no tool. Did you mean refund?'),
        (rule(more='scope = "read"'), "matches no read tool"),
        (rule("other_*") + DOWN, '"other_*" matches no tool'),
        (rule(when="amount > 500"), "no variable amount"),
        (rule("send_email", when="args.to.lowerAscii() == 'a'"), "no function lowerAscii"),
        (rule(when="args.ammount > 500"), "ammount is not an argument of refund. Did you mean amount?"),
        (rule(when="args['sum'] > 500"), "sum is not an argument"),
        (rule(when="has(args.sum) && args.sum > 500"), "sum is not an argument"),
        (rule("*", when="args.amount > 5", more='scope = "write"'), "note and send_email, so their calls"),
        (rule(action="allow", more='budget = { sum = "args.total", max = 1 }'), "budget.sum: total is not"),
        (rule(when="args.amount"), "neither true nor false"),
        (rule(when="args.amount > '500'"), "with refund's types of argument"),
        (rule(when="args.amount * 2 > 500"), "with refund's types of argument"),
        (rule("ref*") + LAST, 'rules[2].tools: "refund" is hidden by an earlier rule (rules[1])'),
        (rule(when="args.amount > 100") + rule(when="args.amount >= 500"), "is hidden"),
        (rule(more='users = ["U0ANN", "U0BOB"]') + rule(more='users = ["U0ANN"]'), "is hidden"),
        (rule(action="approve", more="quorum = 3"), "nothing can be approved"),
    ],
)
def test_a_rule_that_cannot_work_is_an_error(folder, toml, cause):
    result = check(folder, toml)
    assert result.status == 1
    [error] = [line for line in result.findings if line.startswith("error:")]
    assert cause in error


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        (rule(more='users = ["finanse"]'), "unknown person or group 'finanse'"),
        (rule(when="args.amount >"), "rules[1].when"),
    ],
)
def test_a_file_that_sayso_would_not_start_with_is_status_2(folder, toml, cause):
    result = check(folder, toml)
    assert result.status == 2
    assert cause in result.err


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        (rule(when="args.amount > 500"), "falls to the default, and needs the usual approval"),
        (rule("lookup", when="args.key == 'pay'"), "falls to the default, and runs without approval"),
        (rule(action="approve", more="quorum = 2"), "2 people can approve, and the quorum is 2"),
        (rule("*"), "Sayso's own run_script, ask_user and activate_tools"),
        (rule("note", when="args.text == ''") + rule("note"), "may leave out text"),
        (rule("files_write*") + DOWN, "mcp.files is not answering"),
        ('[slack_post]\nchannels = ["C0SUPPORT"]\n', "SLACK_BOT_TOKEN is not set"),
    ],
)
def test_a_doubtful_rule_is_a_warning_that_fails_only_a_strict_check(folder, toml, cause):
    result = check(folder, toml)
    assert result.status == 0
    assert cause in result.findings[-1]
    assert check(folder, toml, "--strict").status == 1


@pytest.mark.parametrize(
    "toml",
    [
        rule(when="args.amount > 500") + rule(when="args.amount > 100") + LAST,
        rule(when="args.amount > 500") + rule(when="args.amount >= 500") + LAST,
        rule(more='users = ["U0ANN"]') + rule(more='users = ["U0ANN", "U0BOB"]'),
        rule("*", when="has(args.amount) && args.amount > 5", more='scope = "write"') + rule("*", "allow"),
        rule("*", when="tool == 'refund' && args.amount > 5", more='scope = "write"') + rule("*", "allow"),
        rule("send_email", when="args.to.endsWith('args.nothing') || args.body.size() > 9") + rule("send_*"),
        rule(when="[1, 2].exists(n, n == args.order) && type(args.amount) == double") + LAST,
        rule(when="timestamp('2030-01-01T00:00:00Z').getHours() == args.order") + LAST,
        rule("run_script", "approve"),
        rule(action="approve", more='approvers = ["S0FINANCE"]\nquorum = 2'),
    ],
)
def test_sound_rules_draw_no_complaint(folder, toml):
    result = check(folder, toml, "--strict")
    assert (result.status, result.findings) == (0, [])


def test_it_lists_targets_and_the_allow_rules_that_can_ask(folder):
    said = check(folder, rule("send_email", "allow") + rule("note", "allow", more="any_target = true")).out
    assert "TOOL        TARGETS\nsend_email  to\n" in said
    assert "VALUES\nsend_email  rules[1]  to, links in its text\n\n" in said


def test_the_shapes_of_results_are_listed_only_on_request(folder):
    assert "RESULT" not in check(folder, "").out
    assert "\nnote        the keys that its past results share\n" in check(folder, "", "--results").out


def test_a_rule_that_undoes_its_calls_says_when(folder):
    said = check(folder, rule(action="allow", more='undo_after = "4h"')).out
    assert "runs, and is undone after 4 hours\n" in said


@pytest.mark.parametrize(("when", "asks"), [("contains('@')", True), ("endsWith('@example.com')", False)])
def test_it_says_which_conditions_vouch_where_one_does_not(folder, when, asks):
    said = check(folder, rule("send_email", "allow", when=f"args.to.{when}")).out
    assert ("rules[1]  to" in said, "vouches for a target only with: == or in" in said) == (asks, asks)


def test_a_misspelt_target_is_an_error(folder):
    result = check(folder, '[tools.send_email]\ntargets = ["too"]\n')
    assert result.findings == ['error: tools."send_email".targets: send_email has no argument too.']
