"""Where trying a call differs from making it: nothing is looked up, in a tool or in Slack."""

from collections.abc import Mapping
from dataclasses import replace

from sayso.base.outcomes import Code
from sayso.gate.evidence.lookups import not_looked_up, read_arguments
from sayso.policy.assess import Refuse, Verdict
from sayso.policy.cases import Case
from sayso.policy.evidence import Evidence
from sayso.policy.expressions import Unevaluable
from sayso.policy.people import People
from sayso.schemas.arguments import InvalidArguments, validate
from sayso.store.states import Standing
from sayso.tools.definition import ToolSpec, could_name_a_tool_of


def with_lookups_checked(case: Case, tools: Mapping[str, ToolSpec]) -> Case:
    """The case, or one that is refused if the gate could not have made the read for one of its facts."""
    facts = case.policy.facts_for(case.tool)
    for fact in facts if facts and replace(case, evidence=Evidence()).lacks_evidence else ():
        name = fact.settings.read
        try:
            arguments = read_arguments(case, fact)
            if (read := tools.get(name)) and read.scope == "read":
                validate(read, arguments)
            elif read or not any(could_name_a_tool_of(server, name) for server in case.policy.config.mcp):
                raise Unevaluable(f"no read tool named {name} is available")
        except (Unevaluable, InvalidArguments) as error:
            return replace(
                case, evidence=Evidence(failure=(Code.NOT_PERMITTED, not_looked_up(fact, str(error))))
            )
    return case


def unknown_group(case: Case, verdict: Verdict, people: People) -> str | None:
    """The Slack user group whose members are not known, if that is why the call is refused."""
    person = people.person(case.asker.requester)
    if not isinstance(verdict, Refuse) or not person or person.standing != Standing.MEMBER:
        return None
    users = (verdict.rule.settings.users if verdict.rule else case.policy.config.users) or ()
    return (
        None if people.lists(users, case.asker.requester) else next(iter(people.unread_groups(users)), None)
    )
