"""Kinds of run, plans and holds, drafts, facts, freezes, attachments, tokens and sign-ins."""

import json
from contextlib import suppress

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql, sqlite

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("runs", sa.Column("kind", sa.String(), nullable=False, server_default="agent"))
    for table, name, kind in (
        ("runs", "offer", sa.String()),
        ("runs", "source", sa.String()),
        ("runs", "inputs", sa.String()),
        ("runs", "limits", sa.JSON()),
        ("runs", "schedule", sa.String()),
        ("runs", "slot", sa.Float()),
        ("runs", "shared", sa.String()),
        ("runs", "channel_name", sa.String()),
        ("runs", "instructions", sa.String()),
        ("runs", "caller", sa.String()),
        ("runs", "held", sa.String()),
        ("runs", "token", sa.String()),
        ("runs", "submitted", sa.String()),
        ("runs", "submitted_fingerprint", sa.String()),
        ("calls", "facts", sa.String()),
        ("calls", "policy", sa.String()),
        ("calls", "resolution", sa.String()),
        ("calls", "resolved_by", sa.String()),
        ("calls", "resolved_at", sa.Float()),
        ("calls", "tool_digest", sa.String()),
        ("calls", "idempotent", sa.Boolean()),
        ("calls", "plan", sa.String()),
        ("calls", "listed_as", sa.String()),
        ("proposals", "preview_facts", sa.String()),
        ("proposals", "facts", sa.String()),
        ("proposals", "escalate_at", sa.Float()),
        ("proposals", "templated", sa.Boolean()),
        ("cards", "plan", sa.String()),
        ("cards", "asked_by", sa.Integer()),
        ("votes", "despite", sa.JSON()),
        ("votes", "click", sa.String()),
        ("votes", "void", sa.Boolean()),
        ("inbox", "lane", sa.String()),
    ):
        op.add_column(table, sa.Column(name, kind))
    op.create_table(
        "attachments",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("run_id", sa.String(), sa.ForeignKey("runs.id"), nullable=False, index=True),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("description", sa.String(), nullable=False),
        sa.Column("content", sa.String()),
        sa.Column("encoding", sa.String()),
        sa.Column("sheets", sa.String(), nullable=False),
    )
    op.create_table(
        "timings",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("cron", sa.String(), nullable=False),
        sa.Column("time_zone", sa.String(), nullable=False),
        sa.Column("since", sa.Float(), nullable=False),
    )
    op.create_table(
        "drafts",
        sa.Column("run_id", sa.String(), primary_key=True),
        sa.Column("user", sa.String(), primary_key=True),
        sa.Column("unticked", sa.JSON(), nullable=False),
        sa.Column("reason", sa.String()),
    )
    op.create_table(
        "freezes",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("tools", sa.String(), nullable=False),
        sa.Column("actor", sa.String(), nullable=False),
        sa.Column("frozen_at", sa.Float(), nullable=False),
        sa.Column("thawed_at", sa.Float()),
    )
    op.create_table(
        "tokens",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("secret_hash", sa.String(), nullable=False, unique=True),
        sa.Column("user", sa.String(), nullable=False),
        sa.Column("tools", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("expires_at", sa.Float()),
        sa.Column("revoked_at", sa.Float()),
    )

    op.create_table(
        "holds",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("run_id", sa.String(), sa.ForeignKey("runs.id"), nullable=False, index=True),
        sa.Column("card_id", sa.String(), sa.ForeignKey("cards.id"), nullable=False, index=True),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("tools", sa.JSON(), nullable=False),
        sa.Column("approvers", sa.JSON(), nullable=False),
        sa.Column("voided", sa.JSON(), nullable=False),
        sa.Column("at", sa.Float(), nullable=False),
    )

    op.create_table(
        "oauth_entries",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("encrypted", sa.String(), nullable=False),
        sa.Column("expires_at", sa.Float()),
    )

    sealed_lengths = op.create_table(
        "sealed_lengths",
        sa.Column("run_id", sa.String(), primary_key=True),
        sa.Column("length", sa.BigInteger(), primary_key=True),
        sqlite_with_rowid=False,
    )
    _fill_from_seals(sealed_lengths)

    op.drop_index("ix_notices_priority")
    op.drop_column("notices", "priority")
    op.create_index("ix_notices_due_at", "notices", ["due_at"])
    op.create_index("ix_proposals_run_state", "proposals", ["run_id", "state"])
    op.create_index("ix_proposals_asked", "proposals", ["run_id", "asked_fingerprint"])
    op.create_index("ix_votes_proposal_id", "votes", ["proposal_id"])
    op.create_index("ix_votes_at", "votes", ["at", "lineage"])
    op.drop_index("ix_votes_once")
    _partial("ix_votes_once", "votes", ["proposal_id", "voter", "decision"], "void IS NULL", unique=True)
    _partial("ix_runs_held", "runs", ["held"], "held IS NOT NULL")
    _partial("ix_proposals_escalate_at", "proposals", ["escalate_at", "state"], "escalate_at IS NOT NULL")
    _partial("ix_tokens_name", "tokens", ["name"], "revoked_at IS NULL", unique=True)
    _partial("ix_runs_token", "runs", ["token", "created_at"], "token IS NOT NULL AND approvals > 0")
    _partial("ix_runs_submitted", "runs", ["submitted", "ended_at"], "submitted IS NOT NULL")
    _partial(
        "ix_runs_submitted_fingerprint",
        "runs",
        ["submitted_fingerprint", "ended_at"],
        "submitted_fingerprint IS NOT NULL",
    )
    _partial("ix_runs_schedule", "runs", ["schedule", "slot"], "schedule IS NOT NULL")
    _partial("ix_calls_late_outcome", "calls", ["late_outcome", "requested_at"], "late_outcome IS NOT NULL")
    _partial("ix_calls_waited", "calls", ["executed_at", "requested_at"], "executed_at > requested_at")
    _partial("ix_inbox_lane", "inbox", ["lane"], "lane IS NOT NULL")


def _fill_from_seals(sealed_lengths: sa.Table) -> None:
    connection, seq = op.get_bind(), 0
    seals = sa.text(
        "SELECT seq, data FROM events WHERE chain = 'global' AND kind = 'seal' AND seq > :seq "
        "ORDER BY seq LIMIT 200"
    )
    insert = postgresql.insert if connection.dialect.name == "postgresql" else sqlite.insert
    while found := connection.execute(seals, {"seq": seq}).all():
        rows = []
        for seal in found:
            # A damaged seal is for `sayso audit verify` to report, and must not stop an upgrade.
            with suppress(ValueError, TypeError, AttributeError):
                rows += [{"run_id": id, "length": int(n)} for id, (n, _) in json.loads(seal.data).items()]
        if rows:
            connection.execute(insert(sealed_lengths).on_conflict_do_nothing(), rows)
        seq = found[-1].seq


def _partial(name: str, table: str, columns: list[str], condition: str, *, unique: bool = False) -> None:
    where = sa.text(condition)
    op.create_index(name, table, columns, unique=unique, sqlite_where=where, postgresql_where=where)
