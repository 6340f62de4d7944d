"""SQLModel declares the tables, and none of its own state gets out."""

import json
import subprocess
import sys

import pytest
from sqlmodel import SQLModel

from sayso.store.ids import CallId
from sayso.store.states import Standing
from sayso.store.tables import CHAINED, Call, Event, Person
from sayso_testing.model_server import Calls

pytestmark = pytest.mark.slow


def test_a_plugin_that_uses_sqlmodel_does_not_see_saysos_tables():
    assert not SQLModel.metadata.tables.keys() & Person.metadata.tables.keys()


def test_a_misspelt_column_is_refused():
    with pytest.raises(TypeError, match="Person has no column timezone"):
        Person(id="U0NEW", name="New", standing=Standing.GUEST, timezone="Asia/Tokyo", refreshed_at=0)


def test_a_loaded_row_equals_the_one_that_was_stored(team):
    team.configure()
    stored = Person(id="U0NEW", name="New", standing=Standing.GUEST, refreshed_at=1.5)
    with team.db.write() as tx:
        tx.insert(stored)
        assert tx.get(Person, "U0NEW") == stored
        assert tx.get(Person, "U0NEW").standing is Standing.GUEST


def test_a_value_that_its_enum_lacks_is_loaded_as_it_is(team):
    team.configure()
    with team.db.write() as tx:
        tx.insert(Person(id="U0NEW", name="New", standing="tampered", refreshed_at=0))
        assert tx.get(Person, "U0NEW").standing == "tampered"


def test_an_event_about_a_row_holds_only_its_columns(team):
    team.start()
    run = team.ask(Calls(("missing", {})))
    run.ended()
    columns = {table.name: set(table.c.keys()) for table in CHAINED}
    with team.db.read() as tx:
        changes = [event for event in tx.where(Event, chain=run.id) if event.subject]
        assert [type(call.id) for call in tx.where(Call, run_id=run.id)] == [CallId]
    assert {event.subject.partition(":")[0] for event in changes} >= {"runs", "calls"}
    for event in changes:
        assert json.loads(event.data).keys() <= columns[event.subject.partition(":")[0]]


def test_neither_a_plugin_nor_the_commands_help_imports_the_database_libraries():
    code = "import sys, sayso, sayso_cli.main; print({'sqlmodel', 'sqlalchemy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
