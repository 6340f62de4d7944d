"""Collecting what comes with a person's message: the thread above it, what they forwarded, and files."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field

from sayso.attachments.reading import MAX_FILES, TOO_MANY, Attached
from sayso.store.notices import Kind
from sayso.store.tables import Post
from sayso_bot.bot import Bot
from sayso_bot.intake import names, whole_message
from sayso_bot.intake.events import Request
from sayso_bot.intake.message_text import MessageReader, app_of, files_in, name_of
from sayso_bot.render.brief import first_few
from sayso_bot.slack.api import Json, SlackRefused
from sayso_bot.slack.files import download, is_email

LATEST_REPLIES = 100

_MEDIA = ("image/", "video/", "audio/")


@dataclass
class Handover:
    context: str = ""
    shared: str = ""
    attachments: tuple[Attached, ...] = ()
    notes: list[str] = field(default_factory=list)
    """What the person should be told could not be read. The core tells of files."""


NOTHING = nullcontext(Handover())
"""In place of `collect`, for a message that will not be used."""


@asynccontextmanager
async def collect(
    bot: Bot, request: Request, *, with_thread: bool = True, with_previews: bool = True
) -> AsyncIterator[Handover]:
    """Start the run inside the block, which limits how many requests have files in memory at once."""
    handover, reader = Handover(), MessageReader(bot.slack.identity.user_id)
    try:
        request = await whole_message.completed(bot, request, with_previews=with_previews)
    except SlackRefused as refusal:
        handover.notes.append(f"Sayso could not check your message for files and previews ({refusal.code}).")
    above: list[Json] = []
    if with_thread and request.channel and request.thread_ts and request.ts:
        try:
            above, left_out = await _thread_above(bot, request.channel, request.thread_ts, request.ts)
        except SlackRefused as refusal:
            handover.context = f"(The thread could not be read: {refusal.code}.)"
            handover.notes.append(f"Sayso cannot read the thread above your message ({refusal.code}).")
        else:
            known = await names.look_up(bot, names.people_in(above))
            handover.context = await bot.run(_transcript, bot, reader, above, known, left_out)
            if left_out:
                handover.notes.append(
                    f"Of this thread, Sayso read the first message and the latest {LATEST_REPLIES} replies."
                )
    # The core describes the message's files. An email is words, so it is also given whole.
    own_emails = [file for file in request.extras.get("files") or () if is_email(file)]
    shared = await bot.run(reader.whole, request.extras | {"files": own_emails})
    handover.shared = names.spelt_out(shared, await names.look_up(bot, names.people_in(request.extras)))
    if reader.unread:
        handover.notes.append(f"Sayso cannot read these parts of the messages: {', '.join(reader.unread)}.")
    files = _files_of([request.extras, *reversed(above)])
    async with bot.reading_files if files else nullcontext():
        handover.attachments = tuple(await _fetch(bot, files))
        yield handover


async def _thread_above(bot: Bot, channel: str, thread_ts: str, ts: str) -> tuple[list[Json], int]:
    """The first message and the latest replies, and how many replies lie between."""
    first: list[Json] = []
    replies: deque[Json] = deque(maxlen=LATEST_REPLIES)
    seen = 0
    async for message in bot.slack.messages(channel, thread_ts, latest=ts):
        if message["ts"] == thread_ts:
            first = [message]  # Every page repeats it.
        # The core tells the model of earlier runs, so of Sayso's replies only their files are wanted.
        elif message["ts"] != ts and (
            message.get("user") != bot.slack.identity.user_id or message.get("files")
        ):
            replies.append(message)
            seen += 1
    return [*first, *replies], seen - len(replies)


def _transcript(
    bot: Bot, reader: MessageReader, messages: list[Json], known: dict[str, str], left_out: int
) -> str:
    def line(message: Json) -> str:
        author = app_of(message) or known.get(message.get("user", ""), "An app")
        # Later lines are indented, so that nobody can write a line that passes for someone else's message.
        return f"{author}: {names.spelt_out(reader.whole(message), known)}".replace("\n", "\n  ")

    lines = [line(message) for message in messages]
    if left_out:
        lines.insert(1, f"[Replies left out here: {left_out:,}]")
    with bot.db.read() as tx:
        opens_a_run = messages and tx.exists(Post, ts=messages[0]["ts"], kind=Kind.RUN)
    return "\n".join(lines[1:] if opens_a_run else lines)


def _files_of(messages: list[Json]) -> list[Json]:
    """In the order of the messages, but with pictures last, so that they crowd out no spreadsheet."""
    found = {file["id"]: file for message in messages for file in files_in(message) if "id" in file}
    return sorted(found.values(), key=lambda file: (file.get("mimetype") or "").startswith(_MEDIA))


async def _fetch(bot: Bot, files: list[Json]) -> list[Attached]:
    fetched = [await download(bot.slack, file["id"], name_of(file)) for file in files[:MAX_FILES]]
    if rest := files[MAX_FILES:]:
        fetched.append(Attached(first_few([*map(name_of, rest)], 1), problem=TOO_MANY))
    return fetched
