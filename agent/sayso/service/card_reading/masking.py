"""Hiding from a card what its channel may not see."""

from collections.abc import Iterator
from dataclasses import replace

from sayso.approvals.audience import Audience, Viewer
from sayso.approvals.shown import ChangedLines
from sayso.audit.secrets import mask_of
from sayso.audit.undos import UndoPlan
from sayso.base.canonical import leaves
from sayso.plans import private_results
from sayso.service.card_views import CardView
from sayso.store.tables import Call, Run
from sayso.store.transaction import Transaction
from sayso.tools import roles
from sayso.tools.own import AGENT_ACTION
from sayso.tools.secret_arguments import may_hide_what_runs


def masked(tx: Transaction, view: CardView) -> CardView:
    """The card without its run's secret arguments, or any result that belongs elsewhere."""
    readers = Viewer.of_cards(item.proposal for item in view.items)
    results = private_results.mask_for(tx, view.run, readers, _private_rows(tx, view, readers))
    if not ((mask := mask_of(tx, view.run.id)) or results):
        return view
    hidden = mask.over(results.over(view))
    hides_result = any(results.over(item.arguments) != item.arguments for item in view.waiting)
    hides_recipient = any(
        before != after and item.tool and roles.is_recipient(item.tool, path)
        for item, shown in zip(view.items, hidden.items, strict=True)
        for (path, before), (_, after) in zip(*map(leaves, (item.arguments, shown.arguments)), strict=True)
    )
    hides_command = any(
        item.proposal.tool == AGENT_ACTION.name and may_hide_what_runs(item.arguments, shown.arguments)
        for item, shown in zip(view.waiting, hidden.waiting, strict=True)
    )
    return replace(
        hidden,
        has_secrets=hidden != view,
        hides_recipient=hides_recipient,
        hides_result=hides_result,
        hides_command=hides_command,
    )


def _private_rows(tx: Transaction, view: CardView, readers: Viewer) -> Iterator[tuple[str, str]]:
    """A SQL undo spells out its change's result. This is all such text that belongs elsewhere."""
    if not view.run.undoes or not (plan := UndoPlan.of(tx, view.run)):
        return
    audience = Audience(tx, tx.get(Run, view.run.undoes))
    private = {
        step.arguments["sql"]
        for step in plan.steps
        if isinstance(step.arguments.get("sql"), str)
        and not audience.includes(readers, tx.get(Call, step.undoes).lineage)
    }
    yield from (("sql", sql) for sql in private)
    for item in (each for each in view.items if each.arguments.get("sql") in [*private]):
        changed = (each for each in item.differs if isinstance(each, ChangedLines))
        lines = (line for each in changed for line in (each.heading, *each.old, *each.new))
        texts = (item.preview, item.facts.earlier and item.facts.earlier.rows, *lines)
        yield from (("rows", text) for text in texts if text and isinstance(text, str))
