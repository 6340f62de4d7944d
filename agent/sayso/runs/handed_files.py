"""Reading the files that come with a task, or with the answer to a question."""

from collections.abc import Iterable
from functools import partial

from sayso.attachments import stored
from sayso.attachments.reading import Attached, Reading, read_all, shown_to_model
from sayso.runs.core import Core
from sayso.store.states import RunKind


def read_files(
    core: Core,
    files: Iterable[Attached],
    kind: RunKind,
    channel: str,
    thread_ts: str | None,
    taken: Iterable[str] = (),
) -> list[Reading]:
    """Read the files that the thread has not stored yet. It can take seconds, so hold no lock."""
    stored_earlier = partial(stored.earlier_in_thread, core.db, channel, thread_ts)
    readings = read_all(files, core.scrubber, taken, stored_earlier)
    if kind == RunKind.AGENT and (model := core.settings.config.model):
        return shown_to_model(readings, vision=model.sees_pictures)
    return readings


def notes_on(readings: Iterable[Reading]) -> tuple[str, ...]:
    """What the person should know of their files."""
    return tuple(note for reading in readings for note in (reading.note, reading.unseen) if note)
