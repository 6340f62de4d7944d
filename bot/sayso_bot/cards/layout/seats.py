"""Saying whose approval a call still needs, and who has given theirs, in mrkdwn that notifies people."""

from sayso.base.wording import count
from sayso.config.values import REQUESTER, USER_GROUP_ID, USER_ID
from sayso.rich_text import blocks
from sayso.service.card_views import CardView, Seats, Tally

MENTIONS = 40
_ROLES = 6
_MENTIONS_OF_ROLES = 18
"""Shared between a requirement's roles, so that three requirements fit in one section."""


def need(view: CardView, tally: Tally) -> str:
    editors = _listed(tally.unseconded, "and")
    if not tally.missing:
        others = _listed(still_able(view, tally, tally.approvers), "or")
        return f"✏️ {editors} edited this, so it needs *a second approval*, from {others}"
    if tally.roles:
        most = _MENTIONS_OF_ROLES // min(len(tally.roles), _ROLES)
        lines = ["Needs approval in each role, from different people:"]
        lines += [_role(view, tally, seats, most) for seats in tally.roles[:_ROLES]]
        if more := tally.roles[_ROLES:]:
            lines.append(f"… and {count(len(more), 'more role')}")
        lines += _stand_ins(view, tally)
    else:
        lines = [_quorum(view, tally)]
    if tally.unseconded:
        lines.append(f"✏️ {editors} edited this, and cannot be the only one to approve it.")
    if further := still_able(view, tally, tally.escalated_to):
        lines.append(f"⏫ *Escalated:* {_listed(further, 'and', 5)} may now decide too.")
    return "\n".join(lines)


def still_able(view: CardView, tally: Tally, among: list[str]) -> list[str]:
    """Those who have not yet approved. The requester counts only by the word "requester", not by their id."""
    requester, voted = view.run.requester, {vote.voter for vote in tally.approvals}
    ids = (requester if id == REQUESTER else id for id in among if id != requester)
    return [id for id in dict.fromkeys(ids) if id not in voted]


def _quorum(view: CardView, tally: Tally) -> str:
    people = still_able(view, tally, tally.approvers)
    quorum, given = tally.requirement.quorum, len(tally.approvals)
    missing = quorum - given
    counted = f"*{count(missing, 'more approval' if given else 'approval')}*"
    word = "and" if len(people) == missing else "or"
    progress = f" ({given} of {quorum} so far)" if given else ""
    return f"Needs {counted if quorum > 1 else 'approval'} from {_listed(people, word)}{progress}"


def _role(view: CardView, tally: Tally, seats: Seats, most: int) -> str:
    groups = [
        each
        for each in seats.role.approvers
        if not (USER_ID.fullmatch(each) or USER_GROUP_ID.fullmatch(each))
    ]
    name = f"*{blocks.escape(blocks.shorten(', '.join(groups), 30))}:* " if groups else ""
    filled = [vote.voter for vote in seats.approvals]
    said = [f"{_listed(filled, 'and', most)} approved"] if filled else []
    if missing := seats.role.quorum - len(filled):
        how_many = f"{missing}{' more' if filled else ''} of " if seats.role.quorum > 1 else ""
        said.append(f"needs {how_many}{_listed(still_able(view, tally, seats.approvers), 'or', most)}")
    return f"{'⬜' if missing else '✅'} {name}{'; '.join(said)}"


def _stand_ins(view: CardView, tally: Tally) -> list[str]:
    """Who else can fill a seat, because someone who has approved fits more than one role."""
    full = [each for each in tally.roles if len(each.approvals) == each.role.quorum]
    listed = {id for each in tally.roles if each not in full for id in each.approvers}
    further = [id for each in full if each.has_room for id in each.approvers if id not in listed]
    if not (people := still_able(view, tally, further)):
        return []
    return [f"{_listed(people, 'or', 5)} can also give it, since an earlier approval fits another role."]


def _listed(ids: list[str], word: str, most: int = MENTIONS) -> str:
    names = [blocks.who(id) for id in ids[:most]]
    if len(ids) > most:
        names.append(count(len(ids) - most, "other"))
    *first, last = names or ["another approver"]
    return f"{', '.join(first)} {word} {last}" if first else last
