"""One page of calls as a Slack message, and the command's help."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from sayso.audit.records import Record, gist_of_arguments, known_outcome_of
from sayso.audit.reports.story import VERBS
from sayso.audit.search.query import Page, Position
from sayso.base.outcomes import Code
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Rendered

PAGE_SIZE = 5
OLDER, NEWER, STORY = "sayso_audit_older", "sayso_audit_newer", "sayso_audit_story"
EXPORTS = {"sayso_audit_csv": "csv", "sayso_audit_jsonl": "jsonl"}

_MARKS: dict[str, str] = {Code.OK: "✅", Code.PENDING: "⏳", Code.OUTCOME_UNKNOWN: "⚠️"}
_VOTES_SHOWN = 3
_NOTABLE_WAIT = 60
_FILTERS = {
    "invoice “late fee”": "words and phrases in the arguments, the result or the task",
    "user:@name": "who asked; `user:me` is you",
    "approver:@name": "who approved, declined or edited",
    "decision:declined": "or `approved`, or `edited`",
    "tool:send_email": "or a pattern, such as `files_*`",
    "outcome:ok": "or `pending`, or an error code such as `outcome_unknown`",
    "since:7d until:yesterday": "also `today`, `24h` and `2026-03-14`, in your time zone",
    "time:ran": "what that range applies to: `requested`, `decided`, `ran` or, by default, `any`",
    "rule:“Big refunds”": "the rule that judged it, by name or number",
    "scope:write": "or `read`",
    "channel:#support": "where it was asked",
    "caller:ci": "the API token or the playbook that it came by",
    "run:run_…": "one run",
    "rehearsal:yes": "include the reads that were made to prepare a card",
}
HELP = Rendered(
    "How to search the audit log",
    [
        blocks.section(
            "*Search the audit log* with `/sayso-audit` and any of these:\n"
            + "\n".join(f"• `{example}`  {meaning}" for example, meaning in _FILTERS.items())
        ),
        blocks.section(
            "*Add it up* with `/sayso-audit summary since:90d by rule`, or by `tool`, `user` or `channel`. "
            "That is for admins and auditors."
        ),
        blocks.context(
            "Only you see the results. Admins and auditors see every run. "
            "Others see their own, and the calls that they decided."
        ),
    ],
)


@dataclass(frozen=True)
class Place:
    """What a paging button carries. It grants nothing: the reader is checked again at each click."""

    query: int
    """The number of the event that recorded the query."""
    older: bool = True
    after: Position | None = None

    @classmethod
    def of(cls, value: str) -> Self:
        query, older, (at, call_id) = json.loads(value)
        return cls(query, older, (at, call_id))

    def button(self, label: str, *, older: bool, after: Position) -> Block:
        return blocks.button(label, OLDER if older else NEWER, json.dumps([self.query, older, after]))


@dataclass(frozen=True)
class Listing:
    page: Page
    place: Place
    description: str
    sees_all: bool
    bare_run: str | None


def render(listing: Listing, hint: str | None = None) -> Rendered:
    """`hint` is a query that finds something, where this one does not."""
    page, place = listing.page, listing.place
    heading = blocks.text(
        "Audit log" if listing.sees_all else "Audit log of your own runs and decisions", bold=True
    )
    shown = [blocks.rich(blocks.line(heading, " · ", blocks.clip(listing.description, 1200)))]
    for _, call in page.found if place.older else reversed(page.found):
        shown += _row(call)
    if page.more and len(page.found) < PAGE_SIZE:
        so_far = f"{'back' if place.older else 'up'} to {blocks.when(page.more[0])}"
        shown.append(blocks.section(f"Searched {so_far}. There may be more beyond that."))
    elif not page.found:
        shown.append(blocks.section("No more calls match." if place.after else "No calls match."))
    if hint:
        command = blocks.text(f"/sayso-audit {hint}", code=True)
        shown.append(blocks.rich(blocks.line("This finds some: ", command)))
    if buttons := list(_buttons(listing)):
        shown.append(blocks.actions(*buttons))
    shown.append(blocks.context("Newest first. `/sayso-audit help` lists the filters."))
    return Rendered("Audit log", shown)


def _buttons(listing: Listing) -> Iterator[Block]:
    page, place = listing.page, listing.place
    back = place.after and (page.found[0][0] if page.found else place.after)
    newer, older = (back, page.more) if place.older else (page.more, back)
    if newer:
        yield place.button("← Newer", older=False, after=newer)
    if older:
        yield place.button("Older →", older=True, after=older)
    if page.found or older or newer:
        for action_id, label in zip(EXPORTS, ("Export CSV", "Export JSON Lines"), strict=True):
            yield blocks.button(label, action_id, str(place.query))
    if listing.bare_run:
        yield blocks.button("Open the run's story", STORY, listing.bare_run)


def _row(call: Record) -> list[Block]:
    # A model can make up any name, and only a tidy one is safe inside mrkdwn.
    tool = f"`{call['tool']}`" if re.fullmatch(r"[\w.-]+", call["tool"], re.ASCII) else "An oddly named tool"
    outcome, how_known = known_outcome_of(call)
    status = [f"{_MARKS.get(outcome, '🚫')} {tool}  *{blocks.escape(outcome)}*"]
    if how_known:
        status.append(blocks.escape(how_known))
    if not call["call_id"]:
        status.append("listed, never made")
    if call["rehearsal"]:
        status.append("rehearsal")
    for vote in call["decisions"][-_VOTES_SHOWN:]:
        status.append(f"{VERBS.get(vote['decision'], 'decided')} by {blocks.who(vote['user'])}")
    at, ran = (
        datetime.fromisoformat(call[name] or call["requested_at"]).timestamp()
        for name in ("requested_at", "executed_at")
    )
    times = blocks.when(at) + (f" · ran {blocks.when(ran)}" if ran - at >= _NOTABLE_WAIT else "")
    who = blocks.who(call["requester"]) + (
        f" via `{blocks.escape(call['caller'])}`" if call["caller"] else ""
    )
    return [
        blocks.divider(),
        blocks.section(" · ".join(status), blocks.button("Story", STORY, call["run_id"])),
        blocks.rich(blocks.code_block(blocks.clip(gist_of_arguments(call, 160), 300))),
        blocks.context(f"{times} · asked by {who} · `{call['run_id']}`"),
    ]
