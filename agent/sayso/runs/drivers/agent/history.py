"""The model's history, which is only ever appended to."""

import json
from collections.abc import Iterable

from pydantic import TypeAdapter

from sayso.ledger.ledger import Ledger
from sayso.models.conversation import Turn
from sayso.store.states import EventKind
from sayso.store.tables import Message
from sayso.store.transaction import Transaction

_TURN: TypeAdapter[Turn] = TypeAdapter(Turn)


def load(tx: Transaction, run_id: str) -> list[Turn]:
    messages = sorted(tx.where(Message, run_id=run_id), key=lambda message: message.position)
    texts = tx.payload_texts(run_id, (message.turn for message in messages))
    return [_TURN.validate_python(json.loads(texts[message.turn])) for message in messages]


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
