"""`sayso test`."""

import pytest

from sayso_testing.shop import PEOPLE, REFUND_RECIPE

PLUGIN = '''
from pydantic import Field


@tool(scope="read")
def get_order(id: int) -> dict:
    """Look up an order."""
    raise AssertionError("No tool may run")


@tool(scope="write", preview=lambda table: 1 / 0)
def purge(table: str) -> None:
    """Delete old rows."""


@tool(scope="write")
def invite(guests: list[str] = Field(default_factory=list)) -> None:
    """Invite people."""
'''
RULES = """
[[rules]]
name = "contractors"
tools = ["send_email"]
users = ["S0CONTRACT"]
action = "deny"

[[rules]]
name = "office hours"
tools = ["send_email"]
when = "now.getHours() >= 9 && now.getHours() < 17 || caller == 'ci'"
action = "allow"

[[rules]]
name = "few rows"
tools = ["purge", "prod_change"]
when = "preview.rows < 10"
action = "allow"

[[rules]]
tools = ["invite"]
when = "args.guests.size() == 0"
action = "allow"

[[rules]]
name = "scratch files"
tools = ["files_write"]
when = "args.folder == 'scratch'"
action = "allow"

[mcp.files]
command = ["touch", "started"]
reads = ["read*"]

[sql.prod]
read_url_env = "PROD_READ_URL"
write_url_env = "PROD_WRITE_URL"
dry_run = true
"""
HEAD = """
[defaults]
user = "U0CAT"

[people]
U0GUS = "guest"

[mcp.files.read]
[mcp.files.write]
schema.properties.folder = { type = "string", default = "scratch" }
"""
CONTRACTORS = '[user_groups]\nS0CONTRACT = ["U0KIM"]\n'
REFUND = 'tool = "refund"; arguments = { order = 7, amount = 30 }; facts.order.total = 40'
EMAIL = 'tool = "send_email"; arguments = \'{"to": "a"}\''


@pytest.fixture
def check(folder):
    """Each test is its lines, with semicolons between them."""
    folder.configure(PEOPLE + REFUND_RECIPE + RULES, top='time_zone = "Asia/Tokyo"', plugin=PLUGIN)
    del folder.environ["TEST_MODEL_KEY"]

    def check(*tests, head=HEAD + CONTRACTORS):
        text = "".join(f"\n[[tests]]\n{test}\n".replace("; ", "\n") for test in tests)
        (folder.path / "policy-tests.toml").write_text(head + text)
        return folder.run("test")

    return check


def test_what_init_writes_passes_and_a_loosened_rule_fails_it(folder):
    folder.run("init")
    assert (result := folder.run("test")).status == 0
    assert result.out.endswith("3 tests, none failed.\n")
    config = folder.path / "sayso.toml"
    config.write_text(config.read_text().replace("> 500", "> 5000"))
    assert (result := folder.run("test", "policy-tests.toml")).status == 1
    assert result.out.endswith(
        "FAILED  a large refund is denied\n"
        "        Expected: deny\n"
        "        Got:      approve by the requester (rule: other refunds)\n"
        "        Why:      It is past the budget of args.amount up to 50 per requester in 1 day. "
        "The rule “other refunds” asks for approval.\n"
        "\n3 tests, 1 failed.\n"
    )


def test_a_draft_is_tested_in_place_of_the_configuration(folder):
    folder.run("init")
    loosened = (folder.path / "sayso.toml").read_text().replace("> 500", "> 5000")
    (folder.path / "draft.toml").write_text(loosened)
    assert folder.run("test", "--config", "draft.toml").out.endswith("3 tests, 1 failed.\n")


def test_a_missing_draft_is_named(folder):
    result = folder.run("test", "--config", "absent.toml")
    assert (result.status, "There is no file absent.toml" in result.err) == (2, True)


def test_everything_that_a_verdict_rests_on_comes_from_the_file(check, folder):
    result = check(
        f'{REFUND}; channel = "C0SUPPORT"; expect = "allow"; rule = "support\'s refunds"',
        f'{REFUND}; channel = "C0SUPPORT"; spent."support\'s refunds" = 10; expect = "allow"',
        f'{REFUND}; channel = "C0SUPPORT"; spent."support\'s refunds" = 11; expect = "approve"',
        f'{REFUND}; expect = "approve"; approvers = ["finance", "leads"]; quorum = 2',
        REFUND + '; expect = "approve"; require = [{ approvers = ["finance"] }, { approvers = ["leads"] }]',
        f'{REFUND.replace("40", "20")}; expect = "deny"; rule = "more than was paid"',
        f'{REFUND}; user = "U0GUS"; expect = "not_permitted"',
        f'{EMAIL}; time = 2026-03-02T09:00:00; expect = "allow"',
        f'{EMAIL}; time = 2026-03-02T09:00:00Z; expect = "approve"; approvers = ["U0ANN", "U0DAN"]',
        f'{EMAIL}; time = 2026-03-02T23:00:00; caller = "ci"; expect = "allow"',
        f'{EMAIL}; user = "U0KIM"; expect = "deny"',
        'tool = "send_email"; expect = "invalid_arguments"',
        'tool = "purge"; arguments.table = "a"; preview.rows = 3; expect = "allow"',
        'tool = "prod_change"; arguments.sql = "DELETE FROM a"; preview.rows = 30; expect = "approve"',
        'tool = "invite"; expect = "allow"; rule = "rules[7]"',
        'tool = "files_read"; expect = "allow"; rule = "default"',
        'tool = "files_write"; expect = "allow"; rule = "scratch files"',
        'tool = "run_script"; arguments.code = "1"; expect = "allow"',
    )
    assert (result.status, result.out.splitlines()[-1:]) == (0, ["18 tests, none failed."]), result
    assert not folder.outbox
    assert not (folder.path / "started").exists()
    assert not (folder.path / ".sayso").exists()


def test_no_test_passes_for_the_wrong_reason(check):
    no_facts = REFUND.rpartition(";")[0]
    reasons = {
        f'{REFUND}; expect = "approve"; rule = "default"': "(rule: other refunds)",
        f'{REFUND}; expect = "approve"; approvers = ["leads"]': "Expected: approve by leads",
        f'{REFUND}; expect = "approve"; quorum = 1': "by 1 of leads and 1 of finance",
        f'{REFUND}; expect = "approve"; require = [{{ approvers = ["leads"], quorum = 2 }}]': "2 of leads",
        f'{no_facts}; expect = "not_permitted"': "needs facts.order. Give that",
        f'{no_facts}; facts.order.totl = 1; expect = "deny"': "could not be evaluated",
        'tool = "refund"; arguments.amont = 900; expect = "deny"': "Got:      invalid_arguments",
        'tool = "purge"; arguments.table = "a"; expect = "not_permitted"': "needs preview",
        f'{EMAIL}; expect = "not_permitted"': "List them in [user_groups]",
    }
    result = check(*reasons, head=HEAD)
    assert result.status == 1
    for said, reason in zip(result.out.split("FAILED")[1:], reasons.values(), strict=True):
        assert reason in said
    assert "reads the time" in check(f'{EMAIL}; caller = "ci"; expect = "allow"').out


def test_a_mistake_in_the_file_is_named_and_nothing_passes(check):
    of_form = {
        'tool = "invite"; expected = "allow"': "expected is not a setting. Did you mean expect?",
        'tool = "invite"; expect = "denied"': "expect: 'denied' is not a choice",
        'tool = "invite"; expect = "allow"; approvers = ["leads"]': ": approvers, quorum and require go only",
        'tool = "invite"; expect = "allow"; user = "ann"': "user: 'ann' is not a Slack member id",
        'tool = "invite"; expect = "allow"; time = 2026-03-02': "time: write a date and a time",
        'tool = "invite"; expect = "allow"; time = 0001-01-01T00:00:00+05:00': "time: the year must be",
        'tool = "invite"; expect = "allow"; arguments.on = 2026-03-02': "arguments: JSON has no dates",
    }
    of_names = {
        'tool = "refnud"; expect = "deny"': "tool: there is no tool named refnud. Did you mean refund?",
        'tool = "files_move"; expect = "approve"': "[mcp.files.move]",
        f'{REFUND}; expect = "deny"; rule = "other refund"': "Did you mean other refunds?",
        f'{REFUND}; expect = "deny"; spent."other refunds" = 1': "spent: refund has no rule with a budget",
        f'{REFUND}; expect = "deny"; facts.ordr = 1': "facts: refund has no fact named “ordr”",
    }
    for mistakes in of_form, of_names:
        result = check(*mistakes)
        assert (result.status, result.out) == (2, "")
        for number, message in enumerate(mistakes.values(), 1):
            assert any(f"tests[{number}]" in line and message in line for line in result.err.splitlines())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there are no tests"),
        ('[[test]]\ntool = "invite"', "Did you mean tests?"),
        ('[tests]\ntool = "invite"', "in double brackets"),
        ('[[tests]]\ntool = "invite"\nexpect = "allow"', "user is required"),
        ("[mcp.file.read]", "no such server. Did you mean files?"),
    ],
)
def test_a_file_that_tests_nothing_does_not_pass(check, text, message):
    result = check(head=text)
    assert (result.status, message in result.err) == (2, True), result


def test_a_missing_file_is_a_message(folder):
    folder.configure()
    assert "`sayso init` writes an example" in folder.run("test").err
    assert folder.run("test", "other.toml").status == 2


def test_a_dry_run_that_the_tool_does_not_have_refuses_whatever_the_file_gives(check, folder):
    config = folder.path / "sayso.toml"
    config.write_text(config.read_text().replace('["purge", ', '["invite", '))
    result = check('tool = "invite"; preview.rows = 3; expect = "allow"')
    assert (result.status, "it has none" in result.out) == (1, True), result


@pytest.mark.parametrize(
    "change",
    [
        ('id = "args.order"', 'id = "args.order.id"'),
        ('id = "args.order"', 'id = "string(args.order)"'),
        ('read = "get_order"', 'read = "get_ordr"'),
    ],
)
def test_a_fact_that_the_gate_could_not_look_up_refuses_whatever_the_file_gives(check, folder, change):
    config = folder.path / "sayso.toml"
    config.write_text(config.read_text().replace(*change))
    result = check(f'{REFUND}; channel = "C0SUPPORT"; expect = "allow"')
    assert (result.status, "could not look up “order”" in result.out) == (1, True), result


def test_the_file_says_whose_an_email_is(check, folder):
    rule = """[[rules]]\ntools = ["refund"]\naction = "approve"\napprovers_from = "'kim@example.com'"\n"""
    folder.configure(rule)
    test = 'tool = "refund"; arguments = { order = 7, amount = 3 }; expect = "approve"; approvers = ["U0KIM"]'
    head = '[defaults]\nuser = "U0CAT"\n'
    assert "an email that Sayso does not know" in check(test, head=head).out
    assert check(test, head=f'{head}[emails]\n"Kim@example.com" = "U0KIM"\n').status == 0


def test_a_test_can_say_which_arguments_came_from_outside_text(check):
    call = 'tool = "send_email"; arguments = { to = "a" }; caller = "ci"; time = 2026-03-02T09:30:00'
    result = check(f'{call}; expect = "allow"', f'{call}; outside = ["to"]; expect = "approve"')
    assert result.status == 0, result.out


def test_a_rule_sees_the_email_that_the_file_gives_its_user(folder):
    rule = "[[rules]]\ntools = ['send_email']\nwhen = 'args.to == person.email'\naction = 'allow'"
    folder.configure(rule)
    tests = (
        f"[[tests]]\ntool = 'send_email'\narguments.to = 'cat@example.com'\n"
        f"user = '{user}'\nexpect = '{verdict}'\n"
        for user, verdict in [("U0CAT", "allow"), ("U0DAN", "not_permitted")]
    )
    (folder.path / "policy-tests.toml").write_text("emails.'cat@example.com' = 'U0CAT'\n" + "".join(tests))
    assert folder.run("test").out.endswith("2 tests, none failed.\n")
