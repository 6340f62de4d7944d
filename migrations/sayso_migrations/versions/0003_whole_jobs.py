"""The format of release 2.0.0. Each subject has one function, which `upgrade` calls."""

import json
import secrets

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _origins()
    _listed_calls()
    _documents()
    _inbox_bodies()
    _arguments_as_given()
    _script_time_zones()
    _alerts_and_stamps()
    _repeats()
    _emails()
    _personal_runs()
    _sign_ins()
    _waits()
    _triggers()
    _schedules()
    _privacy()
    _calls_side_by_side()
    _undos()


def _origins() -> None:
    """Support the check of where a call's targets came from, and mark calls that only it asked about."""
    op.add_column("calls", sa.Column("for_origins", sa.Boolean()))
    op.add_column("calls", sa.Column("leaders", sa.Integer()))
    op.add_column("runs", sa.Column("task_confirmed", sa.Boolean()))


def _listed_calls() -> None:
    """Let the audit log be searched for calls that a card listed, and that were never made."""
    op.add_column("proposals", sa.Column("scope", sa.String(), nullable=True))
    unclaimed = sa.text("call_id IS NULL")
    op.create_index(
        "ix_proposals_unclaimed",
        "proposals",
        ["created_at"],
        sqlite_where=unclaimed,
        postgresql_where=unclaimed,
    )


def _documents() -> None:
    """Keep what was read from a PDF or a picture, and let the runs in a thread share a stored file."""
    for column in ("document", "key", "same_as"):
        op.add_column("attachments", sa.Column(column, sa.String()))
    op.create_index("ix_attachments_same_as", "attachments", ["same_as"])


def _inbox_bodies() -> None:
    """Give the tasks and clicks that the bot has not yet handled the fields that it now reads."""
    inbox = sa.table("inbox", sa.column("kind"), sa.column("key"), sa.column("body"))
    unhandled = sa.select(inbox).where(inbox.c.body.is_not(None))
    for kind, key, text in op.get_bind().execute(unhandled).all():
        body = json.loads(text)
        if kind == "decision":
            body["key"] = body.get("key") or key
        if body.pop("has_files", False):
            # 1.0.0 kept nothing else of a file. The bot tells the person and the model that it is unread.
            body["extras"] = {"blocks": [{"type": "file"}]}
        op.execute(
            inbox.update().where(inbox.c.kind == kind, inbox.c.key == key).values(body=json.dumps(body))
        )


def _arguments_as_given() -> None:
    """Keep a proposal's arguments as the caller sent them, before defaults were filled in."""
    op.add_column("proposals", sa.Column("given", sa.String(), nullable=True))


def _script_time_zones() -> None:
    """Keep each script's time zone, so that a replay sees the same local time."""
    op.add_column("scripts", sa.Column("time_zone", sa.String))


def _alerts_and_stamps() -> None:
    """Queue messages for the admins, and keep the row by which a restored database is noticed."""
    op.create_table(
        "alerts",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("text", sa.String, nullable=False),
        sa.Column("due_at", sa.Float),
    )
    op.create_table(
        "stamps",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("value", sa.BigInteger, nullable=False),
    )


def _repeats() -> None:
    """Record when an outside caller collected its outcome, and find the same call on other runs' cards."""
    op.add_column("runs", sa.Column("collected_at", sa.Float()))
    op.execute("UPDATE runs SET collected_at = ended_at WHERE token IS NOT NULL")
    op.drop_index("ix_proposals_asked", "proposals")
    op.create_index("ix_proposals_asked", "proposals", ["asked_fingerprint", "run_id"])
    op.create_index("ix_proposals_fingerprint", "proposals", ["fingerprint", "state"])


def _emails() -> None:
    """Keep each person's email address, and find people by it."""
    op.add_column("people", sa.Column("email", sa.String()))
    op.create_index("ix_people_email", "people", ["email"])


def _personal_runs() -> None:
    """Mark the runs that use their requester's own account, and the tools that did."""
    op.add_column("runs", sa.Column("personal", sa.Boolean()))
    op.add_column("runs", sa.Column("personal_tools", sa.JSON()))


def _sign_ins() -> None:
    """Know who has connected an account of their own, and which runs wait for one."""
    op.create_table(
        "sign_ins",
        sa.Column("user", sa.String, primary_key=True),
        sa.Column("service", sa.String, primary_key=True),
        sa.Column("connected_at", sa.Float, primary_key=True),
        sa.Column("account", sa.String),
        sa.Column("declared", sa.JSON),
        sa.Column("disconnected_at", sa.Float),
    )
    op.create_table(
        "sign_in_waits",
        sa.Column("run_id", sa.String, primary_key=True),
        sa.Column("service", sa.String, primary_key=True),
        sa.Column("since", sa.Float, nullable=False),
    )


def _waits() -> None:
    """Scripts sleep, and calls wait for busy services."""
    op.add_column("runs", sa.Column("retrying_since", sa.Float()))
    op.add_column("runs", sa.Column("given_up_at", sa.JSON()))
    op.add_column("runs", sa.Column("waiting_for", sa.String()))
    op.add_column("runs", sa.Column("waiting_until", sa.Float()))
    op.add_column("scripts", sa.Column("paused_before", sa.Integer()))
    op.add_column("scripts", sa.Column("wakes_at", sa.Float()))
    op.add_column("calls", sa.Column("retry_at", sa.Float()))
    op.add_column("calls", sa.Column("opposed_by", sa.String()))


def _triggers() -> None:
    """Record which trigger started a run, and find the runs that a trigger has under way."""
    op.add_column("runs", sa.Column("trigger", sa.String()))
    op.add_column("runs", sa.Column("trigger_key", sa.String()))
    some = sa.column("trigger").is_not(None)
    op.create_index(
        "ix_runs_trigger", "runs", ["trigger", "ended_at"], sqlite_where=some, postgresql_where=some
    )


def _schedules() -> None:
    """People ask for schedules, and a scheduled playbook with nothing to say posts nothing."""
    op.add_column("runs", sa.Column("quiet", sa.Boolean()))
    op.create_table(
        "asked_schedules",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("user", sa.String, nullable=False),
        sa.Column("channel", sa.String, nullable=False),
        sa.Column("thread_ts", sa.String),
        sa.Column("task", sa.String, nullable=False),
        sa.Column("confirmed", sa.Boolean),
        sa.Column("cron", sa.String),
        sa.Column("time_zone", sa.String, nullable=False),
        sa.Column("next_at", sa.Float, nullable=False),
    )


def _privacy() -> None:
    """Salt the digests, remember secret arguments, and know which runs are in private channels."""
    op.add_column("runs", sa.Column("salt", sa.String()))
    op.add_column("runs", sa.Column("private", sa.Boolean()))
    op.create_table(
        "secrets",
        sa.Column("run_id", sa.String, primary_key=True),
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column("body", sa.String, nullable=False),
    )
    salts = op.create_table(
        "salts", sa.Column("id", sa.String, primary_key=True), sa.Column("value", sa.String, nullable=False)
    )
    op.bulk_insert(salts, [{"id": "snapshots", "value": secrets.token_hex(16)}])


def _calls_side_by_side() -> None:
    """Record that a call began while earlier calls of its batch were still under way."""
    op.add_column("calls", sa.Column("beside", sa.Integer()))


def _undos() -> None:
    """Link an undo to what it takes back, and record when each time-limited write must be undone."""
    for column in ("undoes", "undo_plan", "let_through_by"):
        op.add_column("runs", sa.Column(column, sa.String()))
    op.add_column("calls", sa.Column("undoes", sa.String()))
    for table in ("calls", "proposals"):
        op.add_column(table, sa.Column("undo_after", sa.Float()))
    op.add_column("proposals", sa.Column("undo_after_asked", sa.Float()))
    op.add_column("alerts", sa.Column("timed_undo", sa.String()))
    op.add_column("alerts", sa.Column("held", sa.Boolean()))
    op.create_table(
        "timed_undos",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("run_id", sa.String, nullable=False, index=True),
        sa.Column("requester", sa.String, nullable=False),
        sa.Column("tool", sa.String, nullable=False),
        sa.Column("due_at", sa.Float, nullable=False),
        sa.Column("look_at", sa.Float),
        sa.Column("undo_run", sa.String),
        sa.Column("runs", sa.Integer, nullable=False),
        sa.Column("tries", sa.Integer, nullable=False),
    )
    for table, column in (("runs", "undoes"), ("calls", "undoes"), ("timed_undos", "look_at")):
        is_set = sa.text(f"{column} IS NOT NULL")
        op.create_index(f"ix_{table}_{column}", table, [column], sqlite_where=is_set, postgresql_where=is_set)
