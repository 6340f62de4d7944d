"""The table of a proposal's moves, and the diagram of it in the manual."""

import re
from pathlib import Path

from sayso.approvals.lifecycle import Effect, Move
from sayso.store.states import TURNED_DOWN, ProposalState


def test_nothing_comes_back_from_being_turned_down():
    assert {move.target for move in Move if {*move.sources} & {*TURNED_DOWN}} <= {*TURNED_DOWN}


def test_a_used_proposal_comes_back_only_if_its_tool_changed_nothing():
    moves = {move: move.target for move in Move if ProposalState.USED in move.sources}
    assert moves == {Move.POSTPONE: ProposalState.APPROVED, Move.RETURN: ProposalState.WITHDRAWN}


def test_only_an_approved_proposal_can_be_used():
    assert [move.sources for move in Move if move.target == ProposalState.USED] == [(ProposalState.APPROVED,)]


def test_whatever_opens_a_proposal_voids_the_old_buttons():
    assert all(Effect.REVISE in move.effects for move in Move if move.target == ProposalState.OPEN)


def test_the_manual_draws_every_move():
    manual = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
    drawn = set(re.findall(r"--> (\w+): ([A-Z_]+)", manual))
    assert drawn == {(move.target, move.name) for move in Move}
