"""With many tools, the model knows their names and activates the few that it needs."""

from dataclasses import replace

from sayso.base.canonical import encode
from sayso.base.outcomes import Outcome
from sayso.gate import result_shapes
from sayso.gate.finish import finish
from sayso.gate.gate import Gate
from sayso.gate.handles import fits_model
from sayso.gate.toolbox import Offer
from sayso.policy.accounts import without_pins
from sayso.requests import Cleared, Request
from sayso.runs.runtime import Runtime
from sayso.schemas.arguments import InvalidArguments, validate
from sayso.store.states import EventKind
from sayso.tools.definition import ToolSpec
from sayso.tools.own import OWN_TOOLS, USE_TOOL


def activate(_: Runtime, gate: Gate, cleared: Cleared) -> Outcome:
    toolbox = gate.toolbox
    described: dict[str, object] = {}
    wanted: list[ToolSpec] = []
    for name in cleared.arguments["names"]:
        if name in toolbox.offer.names and (tool := toolbox.spec(name)) and tool.name not in OWN_TOOLS:
            wanted.append(without_pins(toolbox.in_force.last_seen.config, tool))
            described[name] = {"error": "No room here. Activate it in another call."}
        else:
            described[name[:100]] = {"error": toolbox.no_such_tool(name[:100]).reason}
    active: set[str] = set()
    for tool in wanted:
        description = result_shapes.described(tool, toolbox.offer.results.get(tool.name))
        definition = {"description": description, "scope": tool.scope, "parameters": tool.schema}
        # Past the limit the model would get a handle, and none of the definitions that it asked for.
        if not active or fits_model(Outcome.success(described | {tool.name: definition})):
            described[tool.name] = definition
            active.add(tool.name)
    with gate.lease.ledger() as ledger:
        with ledger.changing(ledger.run, EventKind.RUN_ACTIVATED):
            ledger.run.active_tools = sorted(active.union(ledger.run.active_tools))
        return finish(ledger, cleared.call, Outcome.success(described))


def unwrap(request: Request, offer: Offer) -> Request:
    """The call inside a `use_tool`. A wrapper that is itself malformed goes to the gate as it is."""
    while offer.on_demand and request.name == USE_TOOL.name and isinstance(request.parsed, dict):
        try:
            inner = validate(USE_TOOL.schema, request.parsed)
        except InvalidArguments:
            break
        request = replace(request, name=inner["name"], arguments=encode(inner["arguments"]))
    return request
