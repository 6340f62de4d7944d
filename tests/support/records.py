"""Example runs written straight to the ledger, for tests that need a record and no worker."""

import contextlib
import time

from sayso.canonical import digest, encode
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.store.database import Database
from sayso.store.ids import new_id
from sayso.store.tables import Call, Person
from sayso_migrations import migrate
from support.team import ANN, CAT

NAMES = {ANN: "Ann Archer", CAT: "Cat Chen", "U0ANNE": "Ann Lee", "U0ZOE": "Zoë Öztürk"}


@contextlib.contextmanager
def new_database(url, key=None):
    db = Database(url.replace("postgresql://", "postgresql+psycopg://"), audit_key=key)
    with contextlib.closing(db):
        migrate(db)
        with db.write() as tx:
            for id, name in NAMES.items():
                tx.insert(Person, id=id, name=name, standing="member", refreshed_at=0)
        yield db


def write_run(db, *calls, user=CAT, task="Do the task", at=None, end=True):
    """Each call is its arguments. They share one time, as the calls of one commit do."""
    id, at = new_id("run"), at or time.time()
    with db.write() as tx:
        origin = {"origin": "command", "origin_channel": "C0SUPPORT", "channel": "C0SUPPORT"}
        columns = {"id": id, "key": id, "requester": user, "state": "running", "created_at": at}
        ledger = Ledger.of_new_run(db, tx, task=digest(encode(task)), **origin, **columns)
        ledger.put(task)
        ledger.flush()
    with open_ledger(db, id) as ledger:
        for position, arguments in enumerate(calls, 1):
            place = {"id": f"{id}.{position:04}", "step": 1, "batch": id, "position": position}
            call = ledger.insert(
                Call,
                "call.requested",
                requester=user,
                tool="lookup",
                arguments=ledger.put(arguments),
                state="executing",
                outcome="pending",
                requested_at=at,
                **place,
            )
            result = ledger.put({"ok": True, "result": position})
            ledger.update(Call, call, "call.finished", state="finished", outcome="ok", result=result)
        if end:
            ledger.change_run("run.done", state="done", answer=ledger.put("Done."), ended_at=at)
    return id
