"""Settings that are valid, and that would silently do nothing."""

import cProfile
import json
import pstats
import random
from dataclasses import replace
from itertools import product

import pytest
from pydantic import BaseModel

from sayso import tool
from sayso.config import parse_config
from sayso.policy.lint import lint
from sayso.policy.reach import Reach
from sayso.policy.rules import Policy
from sayso.tools.own import REQUEST_APPROVAL
from sayso.tools.registry import as_tool


class Address(BaseModel):
    country: str


class Customer(BaseModel):
    tier: str
    address: Address | None = None
    parent: "Customer | None" = None


@tool(scope="write")
def credit(customer: Customer, notes: dict, site: Address | Customer) -> None:
    """Credit a customer."""


@tool(scope="read")
def balance() -> None:
    """Look up the balance."""


def findings(toml, previewed=()):
    start = '[approvals]\napprovers = ["requester"]\n[model]\nprovider = "anthropic"\nname = "example"\n'
    return lint(
        Policy(parse_config(start + toml)), [as_tool(credit).spec, as_tool(balance).spec], [], (), previewed
    )


def errors(when):
    found = findings(f'[[rules]]\ntools = ["credit"]\nwhen = {json.dumps(when)}\naction = "deny"')
    return [each.message for each in found if each.is_error]


@pytest.mark.parametrize(
    ("when", "path", "meant"),
    [
        ("has(args.customer.teir) && args.customer.teir == 'free'", "customer.teir", "tier"),
        ("args.customer.address.contry.startsWith('U')", "customer.address.contry", "country"),
        ("args.customer.parent.parent.tire == 'free'", "customer.parent.parent.tire", "tier"),
        ("args.site.countri == 'UK'", "site.countri", "country"),
    ],
)
def test_a_misspelt_field_inside_an_argument_is_an_error(when, path, meant):
    assert errors(when) == [f"{path} is not in the arguments of credit. Did you mean {meant}?"]


@pytest.mark.parametrize(
    "when",
    [
        "args.customer.tier.startsWith('f') && args.customer.address.country.size() == 2",
        "args.notes.anything.at_all == 1",
        "has(args.site.country) || has(args.site.tier)",
        "args.customer.tier == 'args.customer.teir'",
    ],
)
def test_a_field_that_a_call_may_have_is_accepted(when):
    assert errors(when) == []


@pytest.mark.parametrize(("listed", "warned"), [(1, ["model.hosted_scripts"]), (2, [])])
def test_hosted_scripts_that_could_reach_no_tool_get_a_warning(listed, warned):
    found = findings(f"hosted_scripts = true\n[limits]\nlisted_tools = {listed}")
    assert [each.key for each in found] == warned


FACT = '[facts.funds]\ntools = ["credit"]\nread = "balance"\n'
RULE = '[[rules]]\ntools = ["credit"]\naction = "approve"\nchannel = "C0OPS"\n'
ONE_LEAD = '{ approvers = ["U0ANN"] }'


@pytest.mark.parametrize(
    ("toml", "key", "message"),
    [
        (FACT.replace("balance", "balanse"), "facts.funds.read", "Did you mean balance?"),
        (FACT.replace("credit", "credti"), "facts.funds.tools", "Did you mean credit?"),
        (FACT.replace("balance", "credit"), "facts.funds.read", "credit is a write"),
        (FACT.replace("balance", "credit"), "facts.funds.arguments", "needs customer, notes and site"),
        (FACT + "arguments.id = '1'", "facts.funds.arguments", "id is not an argument of balance"),
        (FACT + "arguments.id = 'args.custmer'", "facts.funds.arguments.id", "Did you mean customer?"),
        (FACT + "arguments.id = 'facts.funds'", "facts.funds.arguments.id", "by the call alone"),
        (FACT + "show.Funds = 'facts.fund'", "facts.funds.show.Funds", "Did you mean funds?"),
        (FACT + RULE + "when = 'facts.fnds > 0'", "rules[1].when", "Did you mean funds?"),
        (FACT + RULE.replace("credit", "*") + "when = 'facts.funds > 0'", "rules[1].when", "not looked up"),
        (RULE + "when = 'preview.rows > 1'", "rules[1].when", "no dry run of credit"),
        (RULE + "budget = { max = 1, sum = 'preview.rows' }", "rules[1].budget.sum", "no dry run of credit"),
        (RULE + "budget = { max = 1, by = 'args.site.countri' }", "rules[1].budget.by", "mean country?"),
        (RULE + "require = [{ approvers = ['U0ANN'], quorum = 2 }]", "rules[1].require[1]", "nothing can be"),
        (RULE + f"require = [{ONE_LEAD}, {ONE_LEAD}]", "rules[1]", "nothing can be approved"),
        (RULE + "escalate = { after = '4d', to = ['U0ANN'] }", "rules[1].escalate.after", "expire first"),
        (f"{RULE}channels = ['C0ONE', 'C0TWO']\n{RULE}channels = ['C0ONE']", "rules[2].tools", "is hidden"),
    ],
)
def test_a_fact_or_a_role_that_cannot_work_is_an_error(toml, key, message):
    assert any(each.is_error and each.key == key and message in each.message for each in findings(toml))


def test_facts_the_caller_the_time_and_the_channel_are_known_to_a_check():
    when = "facts.funds > 0 && preview.rows < 5 && caller == '' && now.getHours() < 17"
    assert findings(f'{FACT}{RULE}channels = ["C0ONE"]\n{RULE}when = "{when}"\n{RULE}', ["credit"]) == []


def test_a_rule_may_read_the_dry_run_that_another_rule_attaches():
    assert findings(f'{RULE}when = "preview.rows > 1"\n{RULE}preview = "count_rows"') == []


def test_a_glob_that_would_allow_only_request_approval_is_an_error():
    toml = 'approvals.approvers = ["requester"]\nrules = [{ tools = ["request_*"], action = "allow" }]'
    [found] = lint(Policy(parse_config(toml)), [REQUEST_APPROVAL], [])
    assert "only its exact name can allow request_approval" in found.message


@pytest.mark.parametrize(
    ("source", "said"),
    [("facts.me.manager", "there is no [facts.me]"), ("args.customer.tier", "chooses who approves it")],
)
def test_approvers_from_is_checked(source, said):
    [found] = findings(f'[[rules]]\ntools = ["credit"]\naction = "approve"\napprovers_from = "{source}"')
    assert said in found.message


@pytest.mark.parametrize(
    ("title", "says"),
    [
        ("'Credit ' + args.customer.teir", "tier"),
        ("'Credit at ' + string(now.hour)", "cannot read now"),
        ("facts.account.name", "account"),
    ],
)
def test_a_title_that_could_never_be_shown_is_an_error(title, says):
    found = findings(f"[tools.credit]\ntitle = {json.dumps(title)}")
    assert any(says in each.message for each in found if each.is_error)


def test_a_sound_title_has_no_finding():
    assert findings("[tools.credit]\ntitle = 'args.customer.tier'") == findings("")


@pytest.mark.parametrize(
    "terms",
    ['when = "args.n == {}"', 'when = "args.n < {}"', 'when = "preview.n > {}"', 'users = ["U0A{:05}"]'],
)
def test_the_work_of_checking_grows_in_line_with_the_rules(terms):
    tools = [replace(as_tool(balance).spec, name=f"t{n}") for n in range(2)]

    def function_calls(count):
        rules = "".join(
            f'[[rules]]\ntools = ["t*"]\naction = "deny"\n{terms.format(n)}\n' for n in range(count)
        )
        policy = Policy(parse_config(f'[approvals]\napprovers = ["requester"]\n{rules}'))
        with cProfile.Profile() as profile:
            lint(policy, tools, [])
        return pstats.Stats(profile).total_calls

    assert function_calls(200) < 4.4 * function_calls(50)


def test_a_rule_is_hidden_by_the_first_that_takes_all_of_its_calls():
    pick, tool = random.Random(0).choice, as_tool(balance).spec
    everyone, amounts = ["U0ANN", "U0BOB", "U0CAT"], range(-3, 4)
    conditions = {"": set(amounts), "args.n < 1": {-3, -2, -1, 0}, "args.n <= 1": {-3, -2, -1, 0, 1}}
    conditions |= {
        "args.n > 1": {2, 3},
        "args.n > -2": {-1, 0, 1, 2, 3},
        "args.n == -3 || args.n == 3": {-3, 3},
    }
    for _ in range(30):
        terms = [
            (pick([[], everyone[:1], everyone[:2], everyone[1:2]]), pick([*conditions])) for _ in range(8)
        ]
        rules = "".join(
            '[[rules]]\ntools = ["*"]\naction = "deny"\n'
            + f"users = {users}\n" * bool(users)
            + f'when = "{when}"\n' * bool(when)
            for users, when in terms
        )
        policy = Policy(parse_config(f'[approvals]\napprovers = ["requester"]\n{rules}'))
        matched = [set(product(users or everyone, conditions[when])) for users, when in terms]
        for rule, calls in zip(policy.rules, matched, strict=True):
            first = next(each for each, its in zip(policy.rules, matched, strict=True) if calls <= its)
            assert (Reach(policy).hidden_by(tool, rule) or rule) is first
