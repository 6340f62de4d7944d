"""The model's history, which is only ever appended to."""

import json
from collections.abc import Iterable

from pydantic import TypeAdapter

from sayso.attachments import stored
from sayso.ledger.ledger import Ledger
from sayso.models.conversation import Picture, Turn, UserText
from sayso.store.states import EventKind
from sayso.store.tables import Message
from sayso.store.transaction import Transaction

_TURN: TypeAdapter[Turn] = TypeAdapter(Turn)


def load(tx: Transaction, run_id: str) -> list[Turn]:
    messages = sorted(tx.where(Message, run_id=run_id), key=lambda message: message.position)
    texts = tx.payload_texts(run_id, (message.turn for message in messages))
    turns = [json.loads(texts[message.turn]) for message in messages]
    # A stored turn only names its pictures, which are kept with their files.
    if pictures := [picture for turn in turns for picture in turn.get("pictures", ())]:
        pages = stored.shown_pages(tx, run_id)
        for picture in pictures:
            picture["jpeg"] = pages[picture["file"]][picture["page"] - 1]
    return [_TURN.validate_python(turn) for turn in turns]


def new_pictures(tx: Transaction, run_id: str, turns: Iterable[Turn] = ()) -> tuple[Picture, ...]:
    """The pictures that the model is to be shown of the run's files, less those that these turns show."""
    seen = {picture.file for turn in turns if isinstance(turn, UserText) for picture in turn.pictures}
    return tuple(
        Picture(file=file, page=page, jpeg=jpeg)
        for file, pages in stored.shown_pages(tx, run_id, except_for=seen).items()
        for page, jpeg in enumerate(pages, 1)
    )


def append(ledger: Ledger, first: int, turns: Iterable[Turn]) -> None:
    for position, turn in enumerate(turns, first):
        message = Message(
            id=f"{ledger.run.id}.{position}",
            run_id=ledger.run.id,
            position=position,
            turn=ledger.put(turn.model_dump()),
            created_at=ledger.now,
        )
        ledger.insert(message, EventKind(f"message.{turn.kind}"))
