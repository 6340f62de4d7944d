import ast
import inspect
import threading
from copy import copy

import pytest
import sqlalchemy as sa

from sayso.audit.integrity import evidence
from sayso.audit.integrity.keying import add_key
from sayso.audit.integrity.verify import verify
from sayso.config import ConfigError
from sayso.ledger.chain import link
from sayso.ledger.ledger import open_ledger
from sayso.ledger.retention import erase_older_than
from sayso.ledger.sealing import seal
from sayso.store import tables
from sayso.store.database import Database
from sayso.store.states import EventKind
from sayso_testing.model_server import Calls
from sayso_testing.office import email
from sayso_testing.records import new_database, write_run
from sayso_testing.team import ANN, BOB, DAN, on_both_databases, script

KEY = "a key for this test"
OF_RUN = ["calls WHERE run_id", "payloads WHERE chain", "events WHERE chain", "runs WHERE id"]
IN_RUN = "WHERE chain = :run AND"

# The run's events: 1 requested, 2 to 5 two calls, 6 done.
TAMPERING = {
    "event 3 (call.finished, ": [
        f"UPDATE events SET data = replace(data, 'ok', 'no') {IN_RUN} seq IN (3, 5)"
    ],
    ") was changed": [f"UPDATE events SET actor = 'U0ANN' {IN_RUN} seq = 1"],
    "event 3 was removed": [f"DELETE FROM events {IN_RUN} seq = 3"],
    "reordered: what was event 2 is now event 4": [
        f"UPDATE events SET seq = {new} {IN_RUN} seq = {old}" for old, new in [(2, 99), (4, 2), (99, 4)]
    ],
    "its tail was cut: it had 6 events, and ends at event 5": [f"DELETE FROM events {IN_RUN} seq = 6"],
    "its tail was cut: it had 6 events when it was sealed": [
        f"DELETE FROM events {IN_RUN} seq = 6",
        "UPDATE runs SET state = 'running', answer = NULL, ended_at = NULL, chain_length = 5, "
        f"chain_head = (SELECT hash FROM events {IN_RUN} seq = 5) WHERE id = :run",
    ],
    "the run was removed": [f"DELETE FROM {rows} = :run" for rows in OF_RUN],
    "all of its events were removed": ["DELETE FROM events WHERE chain = :run"],
    "the row runs:": [f"DELETE FROM {rows} = :run" for rows in OF_RUN[::3]],
    ".1 was removed": ["DELETE FROM calls WHERE run_id = :run AND position = 1"],
    "has outcome = 'declined', and the chain says 'ok'": [
        "UPDATE calls SET outcome = 'declined' WHERE run_id = :run"
    ],
    "has rule = 'mine', and the chain says None": ["UPDATE calls SET rule = 'mine' WHERE run_id = :run"],
    "has requester = 'U0ANN'": ["UPDATE runs SET requester = 'U0ANN' WHERE id = :run"],
    "has active_tools = ['x']": ["""UPDATE runs SET active_tools = '["x"]' WHERE id = :run"""],
    "the row cards:extra has no events": [
        "INSERT INTO cards (id, run_id, revision, created_at) VALUES ('extra', :run, 1, 1)"
    ],
    " was changed": [f"""UPDATE payloads SET body = '"Something else"' {IN_RUN} body = '"Done."'"""],
    "is missing": [f"""DELETE FROM payloads {IN_RUN} body = '"Done."'"""],
    "sealed_lengths lacks its length of 6": ["DELETE FROM sealed_lengths WHERE run_id = :run"],
    "has erased_at = ": [
        "DELETE FROM payloads WHERE chain = :run",
        "UPDATE runs SET erased_at = 1 WHERE id = :run",
    ],
}


@pytest.fixture
def db(database_url):
    with new_database(database_url, KEY) as db:
        yield db


def alter(db, *statements, **values):
    with db.write() as tx:
        for statement in statements:
            tx.execute(sa.text(statement), values)


def rehash(db, key):
    """What someone who can write to the database would do to cover a change."""
    with db.write() as tx:
        heads = {}
        for row in tx.execute(sa.select(tables.events).order_by("chain", "seq")).all():
            heads[row.chain] = link(key, heads.get(row.chain, ""), row._asdict())
            tx.update(tables.Event, {"chain": row.chain, "seq": row.seq}, {"hash": heads[row.chain]})
            tx.update(tables.Run, {"id": row.chain}, {"chain_head": heads[row.chain]})


@on_both_databases
def test_verify_names_each_kind_of_tampering_and_blames_no_other_run(db, monkeypatch):
    monkeypatch.setattr(evidence, "EVENTS_PER_READ", 20)
    runs = {fault: write_run(db, {"n": 1}, {"n": 2}) for fault in [*TAMPERING, "untouched"]}
    seal(db)
    assert verify(db).intact
    for fault, statements in TAMPERING.items():
        alter(db, *statements, run=runs[fault])
    faults = verify(db).faults
    assert runs["untouched"] not in faults
    for fault in TAMPERING:
        assert fault in faults[runs[fault]]


def test_values_of_the_wrong_type_are_findings_and_not_crashes(db):
    damage = [
        f"UPDATE events SET data = x'00ff' {IN_RUN} seq = 2",
        f"UPDATE events SET at = 'noon' {IN_RUN} seq = 2",
        "UPDATE runs SET active_tools = '[' WHERE id = :run",
        "UPDATE payloads SET body = x'00ff' WHERE chain = :run",
    ]
    runs = [write_run(db, {}) for _ in damage]
    for run, statement in zip(runs, damage, strict=True):
        alter(db, statement, run=run)
    assert set(verify(db).faults) == set(runs)


def test_a_kept_seal_exposes_a_record_that_was_rolled_back(db):
    write_run(db, {})
    seal(db)
    earlier = verify(db).seal
    run = write_run(db, {})
    seal(db)
    kept = verify(db).seal
    assert verify(db, earlier).intact
    alter(
        db,
        *TAMPERING["the run was removed"],
        "DELETE FROM events WHERE chain = 'global' AND seq = 2",
        "DELETE FROM sealed_lengths WHERE run_id = :run",
        run=run,
    )
    assert verify(db).intact
    assert "its tail was cut" in verify(db, kept).faults["global"]
    write_run(db, {})
    seal(db)
    assert "does not match the given seal" in verify(db, kept).faults["global"]


def test_only_a_kept_seal_exposes_a_global_chain_that_was_removed(db):
    write_run(db, {})
    seal(db)
    kept = verify(db).seal
    alter(db, "DELETE FROM events WHERE chain = 'global'", "DELETE FROM sealed_lengths")
    assert verify(db).intact
    assert "its tail was cut" in verify(db, kept).faults["global"]


def test_a_row_that_would_hide_events_from_the_feed_is_reported(db):
    run = write_run(db, {})
    seal(db)
    alter(db, "INSERT INTO sealed_lengths (run_id, length) VALUES (:run, 3)", run=run)
    assert "1 row that no seal names" in verify(db).faults["sealed_lengths"]


def test_a_changed_global_event_is_named(db):
    for _ in range(3):
        write_run(db)
        seal(db)
    alter(db, "UPDATE events SET data = '{}' WHERE chain = 'global' AND seq = 2")
    assert verify(db).faults["global"].startswith("event 2 (seal, ")


@pytest.mark.parametrize(
    ("key", "sealed", "finding"),
    [(KEY, False, "written without a key"), (None, True, "its chain was rewritten"), (None, False, None)],
)
def test_a_rehashed_chain_is_caught_by_the_key_or_by_a_seal(database_url, key, sealed, finding):
    with new_database(database_url, key) as db:
        run = write_run(db, {})
        if sealed:
            seal(db)
        alter(db, f"UPDATE events SET actor = 'U0ANN' {IN_RUN} seq = 1", run=run)
        rehash(db, None)
        report = verify(db)
        assert finding in (report.wrong_key or report.faults[run]) if finding else report.intact


@pytest.mark.parametrize(("key", "message"), [(None, "is not set"), ("another", "is not the key")])
def test_a_wrong_or_missing_key_is_not_called_tampering(db, database_url, key, message):
    write_run(db, {})
    report = verify(Database(database_url, audit_key=key))
    assert (report.intact, report.faults) == (False, {})
    assert f"SAYSO_AUDIT_KEY {message}" in report.wrong_key


@pytest.fixture
def unkeyed(db):
    same = copy(db)
    same.audit_key = None
    return same


@on_both_databases
def test_a_key_that_is_added_later_covers_runs_from_before_and_after(db, unkeyed):
    earlier = write_run(unkeyed, {})
    add_key(db, "cli:test")
    with open_ledger(db, earlier) as ledger:
        ledger.append(EventKind.CLICK_REFUSED, {})
    write_run(db, {})
    seal(db)
    assert verify(db).intact
    alter(db, f"UPDATE events SET actor = 'U0ANN' {IN_RUN} seq = 1", run=earlier)
    assert earlier in verify(db).faults
    rehash(db, None)
    assert not verify(db).intact


def test_once_a_key_is_added_no_run_may_lack_it(db, unkeyed):
    write_run(unkeyed, {})
    add_key(db, "cli:test")
    forged = write_run(unkeyed, {})
    seal(db)
    assert "without the key" in verify(db).faults[forged]


def test_a_key_is_not_added_to_a_record_that_was_changed(db, unkeyed):
    alter(db, f"UPDATE events SET actor = 'U0ANN' {IN_RUN} seq = 1", run=write_run(unkeyed, {}))
    with pytest.raises(ConfigError, match="not intact"):
        add_key(db, "cli:test")


@on_both_databases
def test_verify_gives_no_false_alarm_while_others_write_seal_and_erase(db, monkeypatch):
    monkeypatch.setattr(evidence, "EVENTS_PER_READ", 20)

    def work():
        for _ in range(25):
            write_run(db, {"text": "x" * 10_000}, {})
            seal(db)
            erase_older_than(db, 0)

    writer = threading.Thread(target=work)
    writer.start()
    faults = {}
    while writer.is_alive():
        faults |= verify(db).faults
    assert faults == {}
    assert verify(db).runs == 25


@on_both_databases
def test_what_a_real_worker_writes_verifies(team, office):
    team.environ["SAYSO_AUDIT_KEY"] = KEY
    team.start(tools=office.tools)
    loop = 'for to in ["a", "flaky", "c"]:\n    call("send_email", {"to": to})'
    run = team.ask(Calls(email("first"), ("nonsense", {"a": "\ud800"})), script(loop))
    team.click(run.card(), DAN)
    team.edit(run.card().items[0], ANN, body="Edited")
    team.approve(run.card(), BOB)
    team.approve(run.card())
    assert verify(team.db).faults == {}
    team.decline(run.card(), reason="Enough")
    run.ended()
    assert verify(team.db).faults == {}
    alter(team.db, "UPDATE votes SET voter = 'U0BOB'", "UPDATE snapshots SET body = '{}'")
    faults = verify(team.db).faults
    assert "has voter = 'U0BOB', and the chain says 'U0ANN'" in faults[run.id]
    assert "was changed" in faults["snapshots"]


def test_verify_knows_every_column_that_names_a_payload():
    fields = [
        node for node in ast.walk(ast.parse(inspect.getsource(tables))) if isinstance(node, ast.AnnAssign)
    ]
    digests = {field.target.id for field in fields if "Digest" in ast.unparse(field.annotation)}
    assert digests == evidence.PAYLOAD_COLUMNS
