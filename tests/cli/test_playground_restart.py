from sayso.service import Database
from sayso.store.tables import Run
from sayso_cli.playground import running_playground
from support.databases import create_tables


def test_a_restarted_playground_says_what_it_discarded(team):
    team.configure()
    waiting = team.ask().row
    with running_playground(team.core.settings, 0) as (variables, welcome):
        assert "cards that still wait" in welcome
        assert "discarded" not in welcome
        create_tables(db := Database(variables["DATABASE_URL"]))
        with db.write() as tx:
            tx.insert(Run(**vars(waiting)))
        db.close()
    with running_playground(team.core.settings, 0) as (_, welcome):
        assert "discarded 1 unfinished run" in welcome
