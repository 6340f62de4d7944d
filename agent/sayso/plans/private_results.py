"""The parts of private results that later calls carry. They are masked wherever those calls are shown."""

from collections.abc import Iterable

from sayso.approvals.audience import Audience, Viewer
from sayso.base.canonical import leaves
from sayso.base.masking import Mask
from sayso.base.outcomes import Code
from sayso.plans import references, steps
from sayso.plans.references import Reference
from sayso.store.tables import Call, Card, Run
from sayso.store.transaction import Transaction


def mask_for(tx: Transaction, run: Run, readers: Viewer, more: Iterable[tuple[str, str]] = ()) -> Mask:
    """Hides what references took from results that these readers may not see, and `more` secrets.

    For an undo, those are the results of the run that it undoes.
    """
    run_id = run.undoes or run.id
    audience = Audience(tx, tx.get(Run, run_id) if run.undoes else run)
    referenced: dict[str, set[Reference]] = {}
    for plan in {card.plan for card in tx.where(Card, run_id=run_id)}:
        for reference in references.within([step.unfilled for step in steps.load(tx, run_id, plan)]):
            referenced.setdefault(reference.source, set()).add(reference)
    private = {key: each for key, each in referenced.items() if not audience.includes(readers, key)}
    if not private:
        return Mask(more)
    carried = (
        (reference.name, str(value))
        for call in tx.where(Call, run_id=run_id, outcome=Code.OK, rehearsal=False)
        for reference in private.get(call.step_key, ())
        for _, value in leaves(reference.found_in((tx.payload(run_id, call.result) or {}).get("result")))
        if type(value) in (str, int, float)
    )
    return Mask([*carried, *more])
