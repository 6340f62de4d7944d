"""Finding rules that are valid but probably mistaken, for `sayso check`."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from sayso.base.wording import count, did_you_mean
from sayso.config import Config
from sayso.config.policy_sections import Rule
from sayso.config.tool_settings import field_path, sections_by_key, sections_by_pin
from sayso.config.values import REQUESTER, USER_GROUP_ID
from sayso.policy import inspection
from sayso.policy.accounts import pins_for, without_pins
from sayso.policy.evidence import CompiledFact
from sayso.policy.expressions import VARIABLES, Expression
from sayso.policy.reach import Reach
from sayso.policy.rules import CompiledRule, CompiledUndo, Policy, Requirement
from sayso.schemas.walker import Part, applying, members
from sayso.tools import roles
from sayso.tools.definition import ToolSpec


@dataclass(frozen=True)
class Finding:
    key: str
    message: str
    is_error: bool = True


def lint(
    policy: Policy,
    tools: Sequence[ToolSpec],
    own_tools: Sequence[ToolSpec],
    unreached: Collection[str] = (),
    previewed: Collection[str] = (),
) -> list[Finding]:
    """`unreached` names the MCP servers that did not answer, and `previewed` the tools with a dry run."""
    config, reach, every_tool = policy.config, Reach(policy), [*tools, *own_tools]
    previewed = {*previewed, *(tool.name for tool in every_tool if _rule_previews(policy, tool))}
    findings = [*_quorum("approvals", config.approvals.approvers, config.approvals.quorum, config)]
    for number, rule in enumerate(policy.rules, 1):
        key = f"rules[{number}]"
        decided = [tool for tool in every_tool if rule.covers(tool) and not reach.hidden_by(tool, rule)]
        for glob in rule.settings.tools:
            findings += _glob(f"{key}.tools", glob, rule, reach, every_tool, unreached)
        own_reads = [tool for tool in own_tools if tool in decided and tool.scope == "read"]
        findings += _own_tools(f"{key}.tools", rule, own_reads)
        all_known = not any(_servers_for(glob, unreached) for glob in rule.settings.tools)
        for name, expression, use in (
            ("when", rule.condition, Expression.is_true),
            ("budget.sum", rule.amount, Expression.amount),
            ("budget.max", rule.cap, Expression.amount),
            ("budget.by", rule.by, Expression.key),
            ("approvers_from", rule.approvers_from, Expression.data),
        ):
            if expression:
                findings += _expression(f"{key}.{name}", expression, use, rule.condition, decided, all_known)
                findings += _facts_read(f"{key}.{name}", expression, policy, decided)
                findings += _preview_read(f"{key}.{name}", expression, decided, previewed)
        if rule.settings.undo_after:
            findings += _undo_after(f"{key}.undo_after", policy, decided)
        if rule.requirement:
            findings += _approvers(key, rule.settings, rule.requirement, config)
        if rule.approvers_from:
            findings += _approvers_from(f"{key}.approvers_from", rule.approvers_from, rule.settings, config)
    for fact in policy.facts:
        findings += _fact(fact, policy, every_tool, tools, unreached)
    for glob, title in policy.titles.items():
        titled = [tool for tool in tools if policy.title_for(tool) is title]
        findings += _title(f'tools."{glob}".title', title, policy, titled, not _servers_for(glob, unreached))
    for glob, undo in policy.undos.items():
        undone = [tool for tool in tools if policy.undo_for(tool.name) is undo and tool.scope == "write"]
        findings += _undo(undo, policy, undone, tools, unreached, not _servers_for(glob, unreached))
    for key, expression in policy.naming_requester.items():
        findings += _names(key, expression, ())
    for key, expression in _every_expression(policy):
        findings += _person_read(key, expression, config)
    findings += _pins(config, tools)
    for tool in tools:
        findings += _origins(config, tool)
    findings += _tool_sections(config, [tool.name for tool in tools], unreached)
    return [*findings, *_falling_through(policy, reach, tools), *_hosted_scripts(config, len(tools))]


def _glob(
    key: str, glob: str, rule: CompiledRule, reach: Reach, tools: list[ToolSpec], unreached: Collection[str]
) -> Iterator[Finding]:
    named = [tool for tool in tools if fnmatchcase(tool.name, glob)]
    covered = [tool for tool in named if rule.covers(tool)]
    hiding = [reach.hidden_by(tool, rule) for tool in covered]
    if not all(hiding):
        return
    if servers := _servers_for(glob, unreached):
        yield Finding(
            key, f'"{glob}" could not be checked, because mcp.{servers[0]} is not answering.', False
        )
    elif covered:
        earlier = _listed(each.label for each in hiding if each)
        yield Finding(key, f'"{glob}" is hidden by an earlier rule ({earlier}). Move this rule up.')
    elif any(rule.settings.scope in (None, tool.scope) for tool in named):
        yield Finding(key, f'"{glob}" allows nothing: only its exact name can allow {named[0].name}.')
    elif named:
        yield Finding(key, f'"{glob}" matches no {rule.settings.scope} tool. Change or remove scope.')
    else:
        yield Finding(key, f'"{glob}" matches no tool. {_advice(glob, [tool.name for tool in tools])}')


def _servers_for(glob: str, servers: Collection[str]) -> list[str]:
    """The servers that may have a tool which the glob matches."""
    start = re.split(r"[*?\[]", glob)[0]
    return [s for s in servers if start.startswith(f"{s}_") or (start != glob and f"{s}_".startswith(start))]


def _own_tools(key: str, rule: CompiledRule, own: list[ToolSpec]) -> Iterator[Finding]:
    caught = [tool.name for tool in own if tool.name not in rule.settings.tools]
    if caught and (rule.settings.action != "allow" or rule.settings.budget):
        advice = 'If that is not meant, add scope = "write", or allow them in an earlier rule.'
        yield Finding(key, f"this also catches Sayso's own {_listed(caught)}. {advice}", False)


def _tool_sections(config: Config, names: list[str], unreached: Collection[str]) -> Iterator[Finding]:
    in_effect = {pair for name in names for pair in sections_by_key(config.tools, name).items()}
    in_effect |= {("pin", glob) for name in names for glob in sections_by_pin(config.tools, name).values()}
    for glob, section in config.tools.items():
        if _servers_for(glob, unreached):
            continue
        if not any(fnmatchcase(name, glob) for name in names):
            yield Finding(f'tools."{glob}"', f"this matches no tool. {_advice(glob, names)}")
            continue
        for key in sorted(key for key in section.model_fields_set if (key, glob) not in in_effect):
            fate = "later sections set this for all of its tools, so it has no effect"
            yield Finding(f'tools."{glob}".{key}', f"{fate}. Move this section down.", False)


def _pins(config: Config, tools: Sequence[ToolSpec]) -> Iterator[Finding]:
    for tool in tools:
        for name in pins_for(config, tool):
            glob = sections_by_pin(config.tools, tool.name)[name]
            yield from _argument_of(f'tools."{glob}".pin', name, tool)


def _every_expression(policy: Policy) -> Iterator[tuple[str, Expression]]:
    for number, rule in enumerate(policy.rules, 1):
        yield from ((f"rules[{number}]", each) for each in rule.expressions)
    for fact in policy.facts:
        yield from ((f"facts.{fact.name}", each) for each in (*fact.arguments.values(), *fact.show.values()))
    yield from ((f'tools."{glob}".title', title) for glob, title in policy.titles.items())
    for undo in policy.undos.values():
        yield from ((f"{undo.key}.{name}", each) for name, each in undo.expressions.items())
    yield from policy.naming_requester.items()


def _person_read(key: str, expression: Expression, config: Config) -> Iterator[Finding]:
    for name, system in inspection.fields_of_person(expression):
        if name not in (known := ["id", "name", "email", "logins"]):
            yield Finding(key, f"person has no {name}. {_advice(name, known)}")
        elif name == "logins" and system and system not in config.logins:
            yield Finding(key, f"there is no [logins.{system}]. {_advice(system, [*config.logins])}")
        elif name == "name" and re.search(r"\.(person_headers|pin)\.", key):
            yield Finding(key, "anyone can change their name in Slack. Use person.email or a login.", False)


def _origins(config: Config, tool: ToolSpec) -> Iterator[Finding]:
    """A misspelt target would leave the real one unchecked."""
    settings, globs = config.tool_settings(tool.name), sections_by_key(config.tools, tool.name)
    for field in settings.targets or ():
        if not (path := field_path(field)) or not _has_field(Part.root(tool.schema), path):
            yield Finding(f'tools."{globs["targets"]}".targets', f"{tool.name} has no argument {field}.")
    if settings.records and roles.is_shaped_by_caller(tool, {}):
        why = f"the caller's own code shapes the results of {tool.name}, so they are never records."
        yield Finding(f'tools."{globs["records"]}".records', why, False)


def _has_field(schema: Part, path: tuple[str, ...]) -> bool:
    parts = applying([schema])
    for name in path:
        parts += applying(members(parts, 0))
        if not any("properties" in part.keywords for part in parts):
            return True  # It takes any field.
        parts = applying(members(parts, name))
        if not parts:
            return False
    return True


def _title(
    key: str, title: Expression, policy: Policy, tools: list[ToolSpec], all_known: bool
) -> Iterator[Finding]:
    if "now" in title.variables:
        yield Finding(key, "a title cannot read now, since it must be the same when its call runs.")
    yield from _expression(key, title, Expression.data, None, tools, all_known)
    yield from _facts_read(key, title, policy, tools)


def _undo(
    undo: CompiledUndo,
    policy: Policy,
    undone: list[ToolSpec],
    tools: Sequence[ToolSpec],
    unreached: Collection[str],
    all_known: bool,
) -> Iterator[Finding]:
    key = undo.key
    if inverse := next((tool for tool in tools if tool.name == undo.tool), None):
        if inverse.scope != "write":
            yield Finding(f"{key}.tool", f"{inverse.name} is a read, so it can undo nothing.")
        yield from _arguments_for(f"{key}.arguments", undo.arguments, without_pins(policy.config, inverse))
    elif not _servers_for(undo.tool, unreached):
        advice = _advice(undo.tool, [tool.name for tool in tools])
        yield Finding(f"{key}.tool", f"there is no tool {undo.tool}. {advice}")
    for name, expression in undo.expressions.items():
        where, more = f"{key}.{name}", ("result", "current") if name == "unchanged" else ("result",)
        use = Expression.data if name.startswith("arguments.") else Expression.is_true
        if "current" in expression.variables and "current" not in more:
            yield Finding(where, "only undo.unchanged can read current. Use facts for the earlier state.")
            continue
        yield from _expression(where, expression, use, None, undone, all_known, more)
        yield from _facts_read(where, expression, policy, undone)


def _undo_after(key: str, policy: Policy, tools: list[ToolSpec]) -> Iterator[Finding]:
    if lacking := [tool.name for tool in tools if not policy.undo_tool(tool)]:
        fate = f"there is no undo for {_listed(lacking)}, so a call that reaches this rule is refused"
        yield Finding(key, f"{fate}. Add undo.tool in [tools], or narrow the rule's tools.")
    if blind := [tool.name for tool in tools if (undo := policy.undo_for(tool.name)) and not undo.needed]:
        fate = f"the undo of {_listed(blind)} cannot tell if someone had this before, and would take it away"
        yield Finding(key, f'{fate}. Add undo.needed, which may be "true" if nobody could have.')


def _fact(
    fact: CompiledFact,
    policy: Policy,
    tools: list[ToolSpec],
    readable: Sequence[ToolSpec],
    unreached: Collection[str],
) -> Iterator[Finding]:
    key, settings = f"facts.{fact.name}", fact.settings
    covered, names = [*filter(fact.covers, tools)], [tool.name for tool in tools]
    for glob in settings.tools:
        if not any(fnmatchcase(name, glob) for name in names) and not _servers_for(glob, unreached):
            yield Finding(f"{key}.tools", f'"{glob}" matches no tool. {_advice(glob, names)}')
    if read := next((tool for tool in readable if tool.name == settings.read), None):
        yield from _read(key, fact, without_pins(policy.config, read))
    elif not _servers_for(settings.read, unreached):
        yield Finding(f"{key}.read", f"there is no tool {settings.read}. {_advice(settings.read, names)}")
    all_known = not any(_servers_for(glob, unreached) for glob in settings.tools)
    for part, expressions in (("arguments", fact.arguments), ("show", fact.show)):
        for name, expression in expressions.items():
            where = f"{key}.{part}.{name}"
            yield from _expression(where, expression, Expression.data, None, covered, all_known)
            if part == "show":
                yield from _facts_read(where, expression, policy, covered)
            elif expression.variables & {"facts", "preview"}:
                yield Finding(where, "a fact is looked up by the call alone, not by facts or a preview.")


def _read(key: str, fact: CompiledFact, read: ToolSpec) -> Iterator[Finding]:
    if read.scope != "read":
        yield Finding(f"{key}.read", f"{read.name} is a write, and a fact is fetched unapproved. Use a read.")
    yield from _arguments_for(f"{key}.arguments", fact.arguments, read)


def _arguments_for(key: str, given: Collection[str], tool: ToolSpec) -> Iterator[Finding]:
    for name in given:
        yield from _argument_of(key, name, tool)
    if missing := [name for name in tool.schema.get("required", []) if name not in given]:
        yield Finding(key, f"{tool.name} needs {_listed(missing)}.")


def _argument_of(key: str, name: str, tool: ToolSpec) -> Iterator[Finding]:
    if not inspection.may_take(tool, name):
        advice = _advice(name, [*tool.schema.get("properties", {})])
        yield Finding(key, f"{name} is not an argument of {tool.name}. {advice}")


def _facts_read(key: str, expression: Expression, policy: Policy, tools: list[ToolSpec]) -> Iterator[Finding]:
    known = {fact.name: fact for fact in policy.facts}
    named = [*inspection.facts_of(expression), *inspection.facts_of(expression, "current")]
    for name in dict.fromkeys(named):
        if name not in known:
            yield Finding(key, f"there is no [facts.{name}]. {_advice(name, [*known])}")
            continue
        lacking = [tool.name for tool in tools if not known[name].covers(tool)]
        if lacking and "tool" not in expression.variables:
            yield Finding(key, f"facts.{name} is not looked up for {_listed(lacking)}. Add to its tools.")


def _rule_previews(policy: Policy, tool: ToolSpec) -> bool:
    return any(rule.requirement and rule.requirement.preview for rule in policy.covering(tool))


def _preview_read(
    key: str, expression: Expression, tools: list[ToolSpec], previewed: Collection[str]
) -> Iterator[Finding]:
    """Each tool needs a dry run even if the expression tests `tool`, since the dry run is made first."""
    if "preview" not in expression.variables:
        return
    if lacking := [tool.name for tool in tools if tool.name not in previewed]:
        fate = f"there is no dry run of {_listed(lacking)}, so a call that reaches this rule is refused"
        yield Finding(key, f"{fate}. Add a preview, or narrow the rule's tools.")


def _expression(
    key: str,
    expression: Expression,
    use: inspection.Use,
    condition: Expression | None,
    tools: list[ToolSpec],
    all_known: bool,
    more: Collection[str] = (),
) -> Iterator[Finding]:
    """`condition` is true whenever the expression is evaluated. `more` names its extra variables."""
    if unknown := list(_names(key, expression, more)):
        yield from unknown
    else:
        yield from _arguments(key, expression, condition, tools, all_known)
        yield from _types(key, expression, use, tools)
    if all_known:
        yield from _fields(key, expression, tools)


def _names(key: str, expression: Expression, more: Collection[str]) -> Iterator[Finding]:
    for name in (each for each in inspection.unknown_variables(expression) if each not in more):
        advice = f"Write args.{name} for an argument; the variables are {_listed(VARIABLES, len(VARIABLES))}."
        yield Finding(key, f"there is no variable {name}. {advice}")
    for name in inspection.unknown_functions(expression):
        advice = "Use size, contains, startsWith, endsWith, matches, has, all or exists."
        yield Finding(key, f"there is no function {name}. {advice}")


def _arguments(
    key: str, expression: Expression, condition: Expression | None, tools: list[ToolSpec], all_known: bool
) -> Iterator[Finding]:
    guarded = inspection.tested_for(expression) | inspection.tested_for(condition)
    # An expression that looks at the tool's name may well keep each argument to its own tool.
    by_tool = any("tool" in each.variables for each in (expression, condition) if each)
    for name in inspection.arguments_of(expression):
        lacking = [tool.name for tool in tools if not inspection.may_take(tool, name)]
        optional = [tool.name for tool in tools if inspection.may_leave_out(tool, name)]
        guard = f"Test has(args.{name}) first, in the rule's condition"
        if lacking and len(lacking) == len(tools) and all_known:
            known = [argument for tool in tools for argument in tool.schema.get("properties", {})]
            yield Finding(key, f"{name} is not an argument of {_listed(lacking)}. {_advice(name, known)}")
        elif lacking and name not in guarded and not by_tool:
            fate = "so their calls would be refused" if len(lacking) > 1 else "so its calls would be refused"
            yield Finding(key, f"{name} is not an argument of {_listed(lacking)}, {fate}. {guard}.")
        elif optional and name not in guarded:
            fate = f"a call of {_listed(optional)} may leave out {name}, and would then be refused"
            yield Finding(key, f"{fate}. {guard}.", False)


def _types(key: str, expression: Expression, use: inspection.Use, tools: list[ToolSpec]) -> Iterator[Finding]:
    for tool in tools:
        if problem := inspection.type_problem(expression, tool, use):
            yield Finding(key, f"with {tool.name}'s types of argument, {problem}.")
            break


def _fields(key: str, expression: Expression, tools: list[ToolSpec]) -> Iterator[Finding]:
    """Inside has(), a misspelt field raises no error: the rule just never applies."""
    for path in inspection.paths_of(expression):
        takers = [tool for tool in tools if inspection.may_take(tool, path[0])]
        missing = [found for tool in takers if (found := inspection.missing_field(tool, path))]
        if missing and len(missing) == len(takers):
            names = _listed(tool.name for tool in takers)
            yield Finding(key, f"{'.'.join(path)} is not in the arguments of {names}. {_advice(*missing[0])}")


def _approvers(key: str, rule: Rule, need: Requirement, config: Config) -> Iterator[Finding]:
    for number, role in enumerate(need.roles, 1):
        yield from _quorum(f"{key}.require[{number}]", role.approvers, role.quorum, config)
    # Roles that each have enough people may still have too few between them.
    if need.approvers and (rule.approvers or rule.quorum or len(need.roles) > 1):
        yield from _quorum(key, need.approvers, need.quorum, config)
    if need.escalate_after and need.escalate_after >= need.expires:
        yield Finding(f"{key}.escalate.after", "the card would expire first. Shorten it, or raise expires.")


def _approvers_from(key: str, expression: Expression, rule: Rule, config: Config) -> Iterator[Finding]:
    if inspection.is_argument(expression):
        yield Finding(key, "whoever makes the call chooses who approves it. Look them up with a fact.", False)
    if not rule.quorum and (quorum := config.approvals.quorum) > 1:
        yield Finding(
            key, f"it must give {quorum} people, as [approvals] asks. Give this rule a quorum.", False
        )


def _quorum(key: str, approvers: Sequence[str], quorum: int, config: Config) -> Iterator[Finding]:
    ids = set(config.ids_in(approvers))
    if any(map(USER_GROUP_ID.fullmatch, ids)):
        return  # Only Slack knows its size; `sayso doctor` asks.
    size = f"{count(len(ids), 'person', plural='people')} can approve, and the quorum is {quorum}"
    if len(ids) < quorum:
        yield Finding(key, f"{size}, so nothing can be approved. Name more approvers.")
    elif len(ids) == quorum and ids != {REQUESTER}:
        risk = "nothing is approved while one is away, nor for a run that one of them started"
        yield Finding(key, f"{size}: {risk}. Name one more approver.", False)


def _falling_through(policy: Policy, reach: Reach, tools: Sequence[ToolSpec]) -> Iterator[Finding]:
    for tool in tools:
        *earlier, last = reach.rules_for(tool)
        passed = [f"“{rule.label}”" for rule in earlier if rule.conditional]
        if passed and last not in policy.rules:
            fate = "needs the usual approval" if last.requirement else "runs without approval"
            advice = "If that is meant, say so with a last rule that has no condition."
            message = f"a call that gets past {_listed(passed)} falls to the default, and {fate}. {advice}"
            yield Finding(tool.name, message, False)


def _hosted_scripts(config: Config, tools: int) -> Iterator[Finding]:
    if config.hosted_scripts and tools > config.limits.listed_tools:
        fate = f"with {tools} tools the model gets only their names, so its hosted scripts can call none"
        yield Finding("model.hosted_scripts", f"{fate}. Raise limits.listed_tools to {tools}.", False)


def _advice(name: str, known: list[str]) -> str:
    return did_you_mean(name.lower(), known).lstrip() or "Correct it or remove it."


def _listed(names: Iterable[str], most: int = 5) -> str:
    items = [*dict.fromkeys(names)]
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
