"""Words that several commands print."""

from sayso.config.schema import REQUESTER
from sayso.service.setup import Requirement


def who_approves(requirement: Requirement) -> str:
    """For example "2 of finance, U0ANN"."""
    names = ", ".join("the requester" if each == REQUESTER else each for each in requirement.approvers)
    return names if requirement.approvers == (REQUESTER,) else f"{requirement.quorum} of {names}"
