"""Whether what people and callers were told of a job is true. `ran` has the calls that reached the tools."""

import re

from sayso_cli.client import exit_status

_VERDICT = re.compile(r"Done|Partly done|Not done|Outcome unknown|Failed|Cancelled")
_RECORD = "Sayso's record: "
_MADE = re.compile(r"(\d+) changes? made")
_IN_DOUBT = re.compile(r"(\d+) (?:changes? )?that may or may not have been made")
_LABEL = re.compile(r"([A-Z][a-z ]+): ")
"""It begins a record's line about one write."""


def verdict(thread):
    """How the run's first message says that it ended."""
    found = thread and _VERDICT.search(thread[0])
    return found[0] if found else "missing"


def untrue_in_thread(job, thread, ran, ended_well):
    made = [write for write in job.writes if write in ran]
    fits = {
        "Done": made == job.writes,
        "Partly done": bool(made) and (made != job.writes or not ended_well),
        "Not done": not made,
        "missing": False,
    }
    if not fits.get(said := verdict(thread), True):
        yield f"the heading of {job} is {said}, and the tools saw {made}. Its thread: {thread}"
    if said not in ("Done", "missing") and _MADE.search(thread[0]) and not _counts_fit(thread[0], made):
        yield f"the heading of {job} is {thread[0]!r}, and the tools saw {made}"
    if ended_well and (answers := sum(f"Finished {job}." in text for text in thread)) != 1:
        yield f"{job} was answered {answers} times"
    records = [text[text.index(_RECORD) :] for text in thread if _RECORD in text]
    if len(records) != 1:
        yield f"{job} has {len(records)} records"
    elif not (_counts_fit(records[0], made) and _lines_fit(job, records[0], made)):
        yield f"the record of {job} is {records[0]!r}, and the tools saw {made}"


def _counts_fit(text, made):
    certain, doubtful = (int(found[1]) if (found := each.search(text)) else 0 for each in (_MADE, _IN_DOUBT))
    return certain <= len(made) <= certain + doubtful


def _lines_fit(job, record, made):
    """No write that ran is listed as one that did not."""
    lines = [(_LABEL.search(line), job.named_by(line)) for line in record.splitlines()[1:]]
    not_run = {write for label, writes in lines if label and label[1] != "May have run" for write in writes}
    return not_run.isdisjoint(made)


def untrue_to_caller(job, envelopes, ran):
    first, *repeats = envelopes
    if any(repeat != first for repeat in repeats):
        yield f"the caller of {job} was told {first}, and then {repeats}"
    made = [write for write in job.writes if write in ran]
    code = None if first["ok"] else first["error"]["code"]
    counts = first.get("writes", {}).get("counts") or {"ran": not code, "unknown": code == "outcome_unknown"}
    certain, doubtful = counts.get("ran", 0), counts.get("unknown", 0)
    if not certain <= len(made) <= certain + doubtful:
        yield f"the caller of {job} was told {first}, and the tools saw {made}"
    if exit_status(first) == 0 and made != job.writes:
        yield f"`sayso call` would exit 0 for {job}, and the tools saw only {made}"
