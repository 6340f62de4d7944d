"""Approval cards: how they look, and what their buttons and modals do."""

from slack_bolt.async_app import AsyncApp

from sayso.approvals.views import CardView
from sayso_bot import blocks
from sayso_bot.blocks import Block, Rendered


def register(app: AsyncApp, bot: object) -> None:
    """Listen for the cards' buttons and modals."""


def render_card(view: CardView, run_link: str | None) -> Rendered:
    shown = [blocks.rich(blocks.code_block(f"{item.proposal.tool} {item.arguments}")) for item in view.items]
    return Rendered("Approval needed", shown)


def render_reminder(view: CardView) -> Rendered:
    return Rendered("Still waiting", [blocks.section("Still waiting")])


def summary_blocks(view: CardView, link: str | None) -> list[Block]:
    return [blocks.section("Approval needed", blocks.button("Review", "sayso_review", view.ticket))]
