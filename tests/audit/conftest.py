import os
import time
from types import SimpleNamespace

import pytest
import typer

from sayso_cli.commands.audit import Format, audit
from sayso_testing.slack_team import slack  # noqa: F401


@pytest.fixture
def cli(team, monkeypatch, capsys):
    """`sayso audit WORDS`, in this process, for an operator in Berlin who has no Redis."""

    def run(*words, format="table", seal=None, **options):
        monkeypatch.setenv("SAYSO_CONFIG", str(team.folder / "sayso.toml"))
        monkeypatch.setenv("DATABASE_URL", team.environ["DATABASE_URL"])
        capsys.readouterr()
        status = 0
        try:
            audit(list(words), format=Format(format), seal=seal, **options)
        except typer.Exit as exit:
            status = exit.exit_code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    with monkeypatch.context() as zone:
        zone.setitem(os.environ, "TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield run
    time.tzset()
