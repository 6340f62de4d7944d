"""Checking the verdicts that `policy-tests.toml` expects. No tool, dry run or server is called."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from zoneinfo import ZoneInfo

from sayso.base.outcomes import Code
from sayso.base.wording import did_you_mean
from sayso.config import Config, ConfigError
from sayso.config.policy_tests import PolicyTest, PolicyTests
from sayso.gate.evidence.lookups import as_if_looked_up
from sayso.gate.toolbox import Toolbox
from sayso.policy.assess import History
from sayso.policy.cases import Asker, Case, Identity
from sayso.policy.evidence import Evidence
from sayso.policy.history import judge
from sayso.policy.people import People
from sayso.policy.rules import Policy
from sayso.schemas.arguments import InvalidArguments, check_schema
from sayso.store.states import Scope, Standing
from sayso.store.tables import Person, UserGroup
from sayso.tools.definition import ToolSpec, could_name_a_tool_of, tool_name
from sayso.tools.own import JUDGED_OWN_TOOLS, TOKEN_TOOLS
from sayso.what_if.rulings import UNKNOWN, Ruling, unknown_group


@dataclass(frozen=True)
class Result:
    name: str
    expected: str
    got: Ruling
    passed: bool


class Tester:
    def __init__(self, file: PolicyTests, source: str, config: Config, toolbox: Toolbox) -> None:
        """`source` names the file. Raises ConfigError with every mistake in it."""
        self._policy, self._toolbox, self._file = Policy(config), toolbox, file
        defaults = {key: value for key, value in file.defaults if value is not None}
        self._tests = [
            test.model_copy(update={key: defaults[key] for key in defaults.keys() - test.model_fields_set})
            for test in file.tests
        ]
        own = [*JUDGED_OWN_TOOLS, *(TOKEN_TOOLS if config.api else ())]
        specs = [*own, *(tool.spec for tool in toolbox.registry.tools().values()), *self._mcp_tools()]
        self._tools = {spec.name: spec for spec in specs}
        persons = {
            id: Person(id=id, name=id, standing=Standing(standing), refreshed_at=0)
            for id, standing in file.people.items()
        }
        groups = {id: UserGroup(id=id, members=each, refreshed_at=0) for id, each in file.user_groups.items()}
        owners = {
            email: [Person(id=id, name=id, standing=Standing.MEMBER, refreshed_at=0)]
            for email, id in file.emails.items()
        }
        people = People(config, persons.get, groups.get, lambda email: owners.get(email, ()))
        self._people = people.assuming_members()
        if problems := [f"{source}: {problem}" for problem in self._problems()]:
            raise ConfigError("\n".join(problems))

    def results(self) -> Iterator[Result]:
        for number, test in enumerate(self._tests, 1):
            got = self._ruling(test)
            name = test.name or f"tests[{number}]: {test.tool}"
            yield Result(name, _expectation(test), got, self._meets(test, got))

    def _ruling(self, test: PolicyTest) -> Ruling:
        """The test's call is judged as the first of a new run."""
        policy, tool = self._policy, self._tools[test.tool]
        email = next((email for email, id in self._file.emails.items() if id == test.user), None)
        asker = Asker(test.user or "", test.channel or "", test.caller or "", email=email)
        try:
            arguments = self._toolbox.arguments_from(
                tool, json.dumps(test.arguments, ensure_ascii=False), asker
            )
        except InvalidArguments as error:
            return Ruling(Code.INVALID_ARGUMENTS, why=str(error))
        time = test.time and test.time.replace(tzinfo=test.time.tzinfo or ZoneInfo(policy.config.time_zone))
        at = time.timestamp() if time else None
        case = Case(policy, Identity(tool, arguments), asker, Evidence(test.facts, test.preview), at)
        case = as_if_looked_up(case, self._tools, self._toolbox)
        case.suppose_outside(test.outside)
        verdict = judge(case, self._people, History(), spent=lambda charge: test.spent.get(charge.rule, 0))
        ruling = Ruling.of(case, verdict)
        # A test must not pass by luck, on something that the file does not say.
        if ruling.verdict == UNKNOWN:
            return Ruling(UNKNOWN, why=f"{ruling.why} Give that in the test.")
        if not test.time and (rule := self._rule_reading_time(tool, ruling)):
            why = f"The rule “{rule}” reads the time. Give `time` in the test or in [defaults]."
            return Ruling(UNKNOWN, why=why)
        if group := unknown_group(case, verdict, self._people):
            return Ruling(UNKNOWN, why=f"The members of {group} are not known. List them in [user_groups].")
        return ruling

    def _rule_reading_time(self, tool: ToolSpec, ruling: Ruling) -> str | None:
        """The first rule that reads `now`, up to the one that decided."""
        for rule in self._policy.covering(tool) if ruling.rule else ():
            if any("now" in each.variables for each in rule.expressions):
                return rule.label
            if rule.label == ruling.rule:
                break
        return None

    def _meets(self, test: PolicyTest, got: Ruling) -> bool:
        if got.verdict != test.expect or test.rule not in (None, got.rule):
            return False
        if not (need := got.requirement):
            return True

        def who(entries: Collection[str]) -> list[str]:
            return sorted(self._people.ids(entries))

        roles = sorted((who(role.approvers), role.quorum) for role in need.all_roles)
        return (
            (not test.approvers or who(test.approvers) == who(need.approvers))
            and test.quorum in (None, need.quorum)
            and (not test.require or sorted((who(r.approvers), r.quorum) for r in test.require) == roles)
        )

    def _mcp_tools(self) -> Iterator[ToolSpec]:
        servers = self._policy.config.mcp
        for server, tools in self._file.mcp.items():
            for name, tool in tools.items() if server in servers else ():
                is_read = any(fnmatchcase(name, glob) for glob in servers[server].reads)
                scope: Scope = "read" if is_read else "write"
                spec = ToolSpec(tool_name(server, name, servers), "", scope, tool.declared, "")
                yield replace(spec, person_headers=servers[server].person_headers)

    def _problems(self) -> Iterator[str]:
        if not self._tests:
            yield "there are no tests. Begin each with [[tests]]."
        for server, tools in self._file.mcp.items():
            if server not in self._policy.config.mcp:
                hint = did_you_mean(server, self._policy.config.mcp)
                yield f"mcp.{server}: sayso.toml has no such server.{hint}"
            for name, tool in tools.items():
                if problem := check_schema({"type": "object"} | tool.declared):
                    yield f"mcp.{server}.{name}.schema: {problem}."
        for number, test in enumerate(self._tests, 1):
            yield from (f"tests[{number}].{problem}" for problem in self._problems_of(test))

    def _problems_of(self, test: PolicyTest) -> Iterator[str]:
        policy = self._policy
        if not test.user:
            yield "user is required. Add it, here or in [defaults]."
        if not (tool := self._tools.get(test.tool)):
            yield f"tool: there is no tool named {test.tool}.{self._advice_on(test.tool)}"
            return
        rules = policy.covering(tool)
        known = {
            "rule": ("rule", [test.rule] if test.rule is not None else [], [rule.label for rule in rules]),
            "spent": (
                "rule with a budget",
                test.spent,
                [rule.label for rule in rules if rule.settings.budget],
            ),
            "outside": ("argument in this test", test.outside, [*test.arguments]),
            "facts": ("fact", test.facts, [fact.name for fact in policy.facts_for(tool)]),
        }
        for key, (what, given, names) in known.items():
            for name in given:
                if name not in names:
                    yield f"{key}: {tool.name} has no {what} named “{name}”.{did_you_mean(name, names)}"

    def _advice_on(self, tool: str) -> str:
        hint = did_you_mean(tool, self._tools)
        for server in sorted(self._policy.config.mcp, key=len, reverse=True):
            if could_name_a_tool_of(server, tool):
                section = f"[mcp.{server}.{tool.removeprefix(f'{server}_')}]"
                return f"{hint} No MCP server is asked, so declare it here: {section}."
        return hint or " `sayso check` lists the tools."


def _expectation(test: PolicyTest) -> str:
    roles = [f"{role.quorum} of {', '.join(role.approvers)}" for role in test.require or ()]
    if test.approvers or test.quorum:
        who = ", ".join(test.approvers or ["its approvers"])
        roles.append(f"{test.quorum} of {who}" if test.quorum else who)
    by = f" by {' and '.join(roles)}" if roles else ""
    return test.expect + by + (f" (rule: {test.rule})" if test.rule else "")
