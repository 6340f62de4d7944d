"""What a person is told of their own click. It says only what the core counted."""

from sayso.base.refusals import Refused
from sayso.service import Counted, call_by_call
from sayso_bot.cards.layout.wording import calls_named

REASON_KEPT = "Nothing was declined. Your reason is kept: press “Decline with reason…” again to send it."


def counted(result: Counted, *, approve: bool, listed: bool) -> str:
    """The whole account of a click. `listed` is whether the card has several calls."""
    if not listed:
        return "👍 Your approval is recorded." if result.approved else "🚫 You declined this request."
    verbs = {"👍 You approved": result.approved, "🚫 You declined": result.declined}
    lines = [f"{verb} {calls_named(numbers).lower()}." for verb, numbers in verbs.items() if numbers]
    if approve and not result.approved:
        lines.insert(0, "You approved nothing, because the calls were unticked.")
    return "\n".join([*lines, *_missed(result)])


def surprise(result: Counted, *, approve: bool) -> str:
    """Empty if the click did just what its button said."""
    if approve and result.declined:
        account = counted(result, approve=True, listed=True)
        return f"Calls that you had unticked in Review were not approved.\n{account}"
    return "\n".join(_missed(result))


def refused(result: Refused, *, reason_kept: bool) -> str:
    return f"{result.reason}\n{REASON_KEPT}" if reason_kept else result.reason


def _missed(result: Counted) -> list[str]:
    if not result.missed:
        return []
    done = len(result.approved) + len(result.declined)
    return [
        f"Your click counted for {done} of {done + len(result.missed)} calls.",
        call_by_call(result.missed),
    ]
