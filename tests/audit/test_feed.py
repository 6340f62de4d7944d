import contextlib
import gc
import itertools
import random
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sqlalchemy as sa

from sayso.audit.reports import feed
from sayso.audit.reports.feed import BadCursor, Cursor
from sayso.audit.search.activity import record_query
from sayso.ledger import sealing
from sayso.ledger.chain import global_chain
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.store.database import Database
from sayso.store.tables import Run, events
from sayso_migrations import migrate
from sayso_testing.model_server import Calls
from sayso_testing.office import email
from sayso_testing.records import new_database, write_run
from sayso_testing.team import ANN, CAT, DAN, on_both_databases
from sayso_testing.waiting import until

on_postgresql = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
RELEASED = Path(__file__).parents[1] / "store" / "released" / "0001.sql"


@pytest.fixture
def db(database_url):
    with new_database(database_url) as db:
        yield db


def after(db, event=None):
    return list(feed.all_after(db, event and Cursor.parse(event["cursor"])))


def ids(found):
    return [(event["run_id"] or "global", event["seq"]) for event in found]


def stored(db):
    with db.read() as tx:
        return sorted(map(tuple, tx.execute(sa.select(events.c.chain, events.c.seq))))


def add_event(db, run):
    with open_ledger(db, run) as ledger:
        ledger.append("cancel.refused", {"reason": "No."}, actor=DAN)


def assert_whole(db, found):
    assert sorted(ids(found)) == stored(db)
    assert sorted(ids(found), key=lambda id: id[0]) == stored(db), "a chain's events are out of order"


@on_both_databases
def test_every_cursor_resumes_with_the_very_next_event(db, monkeypatch):
    monkeypatch.setattr(sealing, "RUNS_PER_SEAL", 2)
    runs = [write_run(db, {}) for _ in range(3)]
    for run in runs:
        sealing.seal_all(db)
        record_query(db, ANN, "cli", "query", "")
        add_event(db, run)
        add_event(db, runs[0])
    sealing.seal_all(db)
    whole = after(db)
    assert_whole(db, whole)
    for number, event in enumerate(whole, 1):
        assert feed.page(db, Cursor.parse(event["cursor"]), 3) == whole[number : number + 3]


def test_a_run_longer_than_a_page_comes_whole(db):
    write_run(db, *({} for _ in range(feed.PAGE_SIZE // 2 + 5)))
    sealing.seal_all(db)
    assert len(feed.page(db, None, 5000)) == len(stored(db))
    assert_whole(db, after(db))


@on_both_databases
def test_reading_leaves_nothing_for_the_garbage_collector(db):
    """The command collects so seldom that each page's leavings would add up over a long record."""
    write_run(db, {}, {})
    sealing.seal_all(db)
    first, *_ = after(db)

    def leaves_nothing():
        gc.collect()
        assert after(db, first)
        return gc.collect() == 0

    gc.disable()
    try:
        # The first reading compiles statements, and the process's other threads can add to any one count.
        until(leaves_nothing, "a reading that leaves no cycles")
    finally:
        gc.enable()


@on_postgresql
def test_a_slow_commit_is_not_missed_by_a_reader_who_has_passed_later_ones(db):
    slow = write_run(db, {})
    with db.write() as tx:
        ledger = Ledger(db, tx, tx.get(Run, slow, lock=True))
        ledger.append("cancel.refused", {"reason": "Slow."})
        ledger.flush()
        quick = write_run(db, {})
        sealing.seal_all(db)
        seen = after(db)
        assert {event["run_id"] for event in seen} == {quick, None}

    def someone_waits():
        with db.read() as tx:
            return tx.execute(sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted")).scalar()

    with ThreadPoolExecutor(1) as pool, db.write() as tx:
        with global_chain(db, tx) as chain:
            chain.append("writes.frozen", {"tools": "*"})
        pool.submit(sealing.seal_all, db)
        until(someone_waits, "the seal to queue behind the slow global event")
        assert after(db, seen[-1]) == []
    assert_whole(db, seen + after(db, seen[-1]))


@on_postgresql
def test_resuming_misses_and_repeats_nothing_while_several_workers_commit(db):
    shared = [write_run(db, {}) for _ in range(3)]
    seen, turn, commits = [], threading.Condition(), itertools.count()

    @sa.event.listens_for(db.engine, "commit")
    def slowly(_):
        """Some commits wait, with rows written and locks held, until the reader has read again."""
        if next(commits) % 3 == 0:
            with turn:
                turn.wait(60)

    def work(seed):
        chance = random.Random(seed)
        for _ in range(25):
            chance.choice(
                [
                    lambda: write_run(db, {}),
                    lambda: add_event(db, chance.choice(shared)),
                    lambda: record_query(db, ANN, "cli", "query", ""),
                    lambda: sealing.seal(db),
                ]
            )()

    with ThreadPoolExecutor(4) as pool:
        workers = [pool.submit(work, seed) for seed in range(4)]
        while not all(worker.done() for worker in workers):
            seen += feed.page(db, Cursor.parse(seen[-1]["cursor"]) if seen else None, 7)
            with turn:
                turn.notify_all()
    for worker in workers:
        worker.result()
    sa.event.remove(db.engine, "commit", slowly)
    assert len(seen) > 20
    sealing.seal_all(db)
    seen += after(db, seen[-1])
    assert_whole(db, seen)
    assert seen == after(db)


def test_a_database_from_the_first_release_is_fed_whole_and_once(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "old.db")) as old:
        old.executescript(RELEASED.read_text())
    with contextlib.closing(Database(f"sqlite:///{tmp_path}/old.db")) as db:
        migrate(db)
        before = after(db)
        add_event(db, next(event["run_id"] for event in before if event["run_id"]))
        sealing.seal_all(db)
        assert_whole(db, before + after(db, before[-1]))
        assert all(event["tool"] and event["rule"] for event in before if event["kind"] == "proposal.opened")


def test_a_cursor_that_is_not_of_this_record_is_refused(db, tmp_path):
    record_query(db, ANN, "cli", "query", "")
    db.close()
    shutil.copy(tmp_path / "sayso.db", tmp_path / "restored.db")
    write_run(db, {})
    sealing.seal_all(db)
    first, second, *_ = after(db)
    with contextlib.closing(Database(f"sqlite:///{tmp_path}/restored.db")) as restored:
        with pytest.raises(BadCursor, match="past the end"):
            after(restored, second)
        record_query(restored, ANN, "cli", "query", "")
        with pytest.raises(BadCursor, match=r"does not fit.*restored"):
            after(restored, second)
        assert ids(after(restored, first)) == [("global", 2)]
    with pytest.raises(BadCursor, match="does not fit"):
        after(db, {"cursor": second["cursor"].replace("2-0-1-", "2-0-2-")})
    for text in ("", "null", "7", first["cursor"][:-1], "9" * 5000 + first["cursor"]):
        with pytest.raises(BadCursor, match="is not a cursor"):
            Cursor.parse(text)


def test_an_event_that_was_damaged_does_not_stop_the_feed(db):
    write_run(db, {})
    sealing.seal_all(db)
    with db.write() as tx:
        tx.execute(sa.text("UPDATE events SET data = 'redacted' WHERE seq = 2"))
    assert_whole(db, found := after(db))
    assert found[1]["data"] == {"unreadable": "redacted"}


@on_both_databases
def test_an_event_says_who_which_tool_and_what_outcome_and_holds_no_task_or_argument(team, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("owner@acme.test")), text="Chase the invoice")
    team.decline(run.card(), reason="Wrong customer")
    run.ended()
    sealing.seal_all(team.db)
    found = {event["kind"]: event for event in after(team.db)}
    call = {"requester": CAT, "requester_name": "Cat", "tool": "send_email", "rule": "default"}
    call |= {"run_id": run.id, "channel": "C0SUPPORT", "call_id": found["call.requested"]["data"]["id"]}
    assert found["vote.decline"].items() >= (call | {"actor": ANN, "actor_name": "Ann"}).items()
    for kind in ("proposal.declined", "call.finished"):
        assert found[kind].items() >= (call | {"outcome": "declined"}).items()
    assert found["seal"]["data"]["seal"] == f"{found['seal']['seq']}:{found['seal']['hash']}"
    for text in ("owner@acme.test", "Chase the invoice", "Wrong customer"):
        assert text not in str(after(team.db))
