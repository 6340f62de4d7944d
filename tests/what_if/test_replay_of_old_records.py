import contextlib
import sqlite3
from pathlib import Path

from sayso.config import parse_config
from sayso.store.database import Database
from sayso.what_if.replay import Caveat, Replay
from sayso_migrations import migrate

RELEASE = Path(__file__).parents[1] / "store" / "released" / "1.0.0"


def test_calls_of_the_first_release_are_replayed_and_said_to_be_so(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "old.db")) as old:
        old.executescript((RELEASE / "sqlite.sql").read_text("utf-8"))
    policy = (RELEASE / "policy.toml").read_text("utf-8")
    with contextlib.closing(Database(f"sqlite:///{tmp_path}/old.db")) as db:
        migrate(db)
        replay = Replay(db, parse_config(policy))
        assert list(replay.differences()) == []
        assert replay.caveats[Caveat.FIRST_RELEASE] == replay.judged > 5
        stricter = Replay(db, parse_config(policy.replace("quorum = 2", "quorum = 3")))
        assert {(each.tool, each.would_be.verdict) for each in stricter.differences()} == {
            ("pay", "no_approver")
        }
