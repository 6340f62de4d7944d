"""Policies, each stated twice: as a file for the core, and as plain Python for the oracle."""

from dataclasses import dataclass, replace
from itertools import permutations

from sayso_testing.simulation.record import HOSTILE_LINK
from sayso_testing.team import ADMIN, ANN, BOB, DAN

LARGE = 100
PATIENCE = 50
MINUTE = 60
_WRITES = 'tools = ["refund", "send"]\n'


@dataclass(frozen=True)
class Need:
    approvers: tuple[str, ...]
    quorum: int
    expires: int
    also: tuple[str, ...] = ()
    """A second role, of one seat."""
    escalates: bool = False
    """To the admin, after PATIENCE."""
    own_edits: bool = True

    def toml(self):
        text = f"approvers = {list(self.approvers)}\nquorum = {self.quorum}\n"
        if self.also:
            first = text.strip().replace("\n", ", ")
            text = f"require = [{{ {first} }}, {{ approvers = {list(self.also)} }}]\n"
        if self.escalates:
            text += f'escalate = {{ after = "{PATIENCE}s", to = ["{ADMIN}"] }}\n'
        return f'{text}expires = "{self.expires}s"\napprove_own_edits = {str(self.own_edits).lower()}\n'

    @property
    def voters(self):
        return {*self.approvers, *self.also}

    def is_met_by(self, users):
        """By trying every way to seat them."""
        further = (ADMIN,) * self.escalates
        seats = [self.approvers] * self.quorum + [self.also] * bool(self.also)
        return any(
            all(user in seat + further for user, seat in zip(order, seats, strict=True))
            for order in permutations(users, len(seats))
        )


ONE, TWO = Need((ANN, BOB), 1, 3600), Need((ANN, BOB, DAN), 2, 3600)
BRIEF = replace(ONE, expires=100)
ROLES = Need((ANN, BOB), 1, 3600, also=(DAN, BOB), escalates=True, own_edits=False)
DENIED = Need((), 1, 0)
SENIOR = Need((DAN, ANN), 1, 3600)


@dataclass(frozen=True)
class Policy:
    usual: Need
    large: Need | None = None
    """For an amount of LARGE or more."""
    free_without_cascade: bool = False
    by_fact: bool = False
    """While the account is risky, every amount counts as large."""
    free_for: str | None = None
    """The playbook whose calls need nobody, unless they are large."""
    free_tool: str | None = None
    """The same, for a tool."""
    shows_payee: bool = False
    """Cards show a fact that no rule reads."""
    rated: str | None = None
    """The tool that may be called once a minute."""
    more: str = ""
    """Sections that do not bear on who must approve the job's calls."""

    def toml(self):
        text = f'[approvals]\nchannel = "C0APPROVALS"\n{self.usual.toml()}'
        if self.large:
            action = (
                'action = "deny"\n' if self.large == DENIED else f'action = "approve"\n{self.large.toml()}'
            )
            when = f"args.amount >= {LARGE}" + " || facts.account.risky" * self.by_fact
            text += f'[[rules]]\n{_WRITES}when = "{when}"\n{action}'
        if self.by_fact or self.shows_payee:
            text += f'[facts.account]\n{_WRITES}read = "account"\n'
            text += 'show = { Payee = "facts.account.payee" }\n' * self.shows_payee
        if self.free_tool:
            text += f'[[rules]]\ntools = ["{self.free_tool}"]\naction = "allow"\n'
        if self.free_for:
            text += f'[[rules]]\n{_WRITES}when = \'caller == "{self.free_for}"\'\naction = "allow"\n'
        if self.free_without_cascade:
            when = "!has(args.options.cascade) || !args.options.cascade"
            text += f'[[rules]]\n{_WRITES}when = "{when}"\naction = "allow"\n'
        if self.rated:
            text += f'[tools.{self.rated}]\nrate = "1/m"\n'
        return text + self.more

    def need(self, tool, arguments, risky, playbook):
        """None if the call needs nobody."""
        if self.large and (arguments["amount"] >= LARGE or (self.by_fact and risky)):
            return self.large
        if arguments["note"] == HOSTILE_LINK and not playbook:
            return self.usual
        if tool == self.free_tool or (playbook and playbook == self.free_for):
            return None
        return None if self.free_without_cascade and not arguments["options"]["cascade"] else self.usual
