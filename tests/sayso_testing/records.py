"""Example runs written straight to the ledger, for tests that need a record and no worker."""

import contextlib
import time

from sayso.base.canonical import digest, encode
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.store.database import Database
from sayso.store.ids import new_id
from sayso.store.tables import Call, Person, Run
from sayso_testing.databases import create_tables, speed_up
from sayso_testing.team import ANN, CAT

NAMES = {ANN: "Ann Archer", CAT: "Cat Chen", "U0ANNE": "Ann Lee", "U0ZOE": "Zoë Öztürk"}


@contextlib.contextmanager
def new_database(url, key=None):
    db = Database(url.replace("postgresql://", "postgresql+psycopg://"), audit_key=key)
    with contextlib.closing(db):
        speed_up(db)
        create_tables(db)
        with db.write() as tx:
            for id, name in NAMES.items():
                tx.insert(Person(id=id, name=name, standing="member", refreshed_at=0))
        yield db


def write_run(db, *calls, user=CAT, task="Do the task", at=None, end=True):
    """Each call is its arguments. They share one time, as the calls of one commit do."""
    id, at = new_id("run"), at or time.time()
    with db.write() as tx:
        origin = {"origin": "command", "origin_channel": "C0SUPPORT", "channel": "C0SUPPORT"}
        columns = {"id": id, "key": id, "requester": user, "state": "running", "created_at": at}
        ledger = Ledger.of_new_run(db, tx, Run(task=digest(encode(task)), **origin, **columns))
        ledger.put(task)
        ledger.flush()
    with open_ledger(db, id) as ledger:
        for position, arguments in enumerate(calls, 1):
            place = {"id": f"{id}.{position}", "run_id": id, "step": 1, "batch": id, "position": position}
            call = Call(
                requester=user, tool="lookup", arguments=ledger.put(arguments), requested_at=at, **place
            )
            ledger.insert(call, "call.requested")
            with ledger.changing(call, "call.finished"):
                call.state, call.outcome = "finished", "ok"
                call.result = ledger.put({"ok": True, "result": position})
        if end:
            with ledger.changing(run := ledger.run, "run.done"):
                run.state, run.answer, run.ended_at = "done", ledger.put("Done."), at
    return id
