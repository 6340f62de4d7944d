"""`sayso save`: write a run's script as a playbook, and print the section that declares it."""

import sys
import textwrap

from sayso.audit.display import visible
from sayso.audit.search import filters
from sayso.audit.search.activity import record_query
from sayso.audit.search.filters import BadFilter
from sayso.base.canonical import encode
from sayso.base.refusals import Refused
from sayso.config import ConfigError
from sayso.runs.drivers.playbooks.saving import draft_from
from sayso_cli.startup import configured, operator, reachable_database, require_audit_key
from sayso_migrations import require_current

_ALWAYS = [
    "Names, ids and addresses in it are fixed. Make those that should vary into inputs.",
    "What it prints is the whole answer: no model will put it into words.",
]


def run(run_id: str, name: str) -> int:
    relative = f"playbooks/{name}.py"
    with configured(level="error") as settings, reachable_database(settings) as db:
        require_current(db)
        require_audit_key(db)
        path = settings.directory / relative
        if path.exists() or name in settings.config.playbooks:
            raise ConfigError(f"There is a playbook named {name} already. Choose another name, or remove it.")
        try:
            draft = draft_from(db, run_id := filters.run_id(run_id))
        except BadFilter as error:
            raise ConfigError(visible(str(error))) from None
        if isinstance(draft, Refused):
            print(f"Nothing was saved. {draft.reason}", file=sys.stderr)
            return 1
        record_query(db, operator(), "cli", "save", run_id)
        try:
            path.parent.mkdir(exist_ok=True)
            path.write_text(draft.source, "utf-8")
        except OSError as error:
            raise ConfigError(f"{path} cannot be written: {error.strerror}.") from None
    description = textwrap.shorten(visible(draft.task), 150, placeholder="…")
    print(f"Wrote {relative}. Add this to sayso.toml, then run `sayso reload`:\n", file=sys.stderr)
    print(f'[playbooks.{name}]\nscript = "{relative}"\ndescription = {encode(description)}', flush=True)
    print(
        "\nLook it over first:", *(f"- {note}" for note in draft.notes + _ALWAYS), sep="\n", file=sys.stderr
    )
    return 0
