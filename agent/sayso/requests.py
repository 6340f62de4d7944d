"""What is brought to the gate, and what comes back short of an outcome."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from sayso.base.canonical import encode
from sayso.base.outcomes import Code
from sayso.policy.accounts import Account
from sayso.schemas.arguments import MAX_BYTES, InvalidArguments, parse
from sayso.store.ids import CallId
from sayso.store.tables import Call
from sayso.tools.definition import ToolSpec


@dataclass(frozen=True)
class Request:
    """A call as its caller made it. Nothing about it has been checked yet."""

    id: CallId
    batch: CallId
    step: int
    position: int
    """Among its script's calls, or its reply's; the first is 1."""
    name: str
    arguments: str
    """JSON text, as produced."""
    caller: Literal["model", "script", "hosted script"] = "model"
    script_id: str | None = None
    busy: bool = False
    """The sidecar has no room for one more waiting script."""
    cut_off: bool = False
    """The model's reply did not end properly, so the arguments cannot be trusted to be whole."""
    has_references: bool = False
    """Only a rehearsed call can have references to earlier results in its arguments."""
    earlier_steps: Collection[str] = ()
    """The keys of the steps that a rehearsal has listed before this call."""
    counted: int | None = None
    """How many of its script's earlier calls count towards `limits.script_calls`. None means all."""
    leaders: int = 0
    """How many calls come before it in its `call_each`."""
    followers: int = 0
    """How many come after it."""
    beside: int | None = None
    """The place in its batch of the earliest call that is still under way."""
    after_failure: bool = False
    """An earlier write of its `call_each` did not go through."""
    undo_after: str | None = None
    """A duration, as a script wrote it."""
    undoes: str | None = None
    """The id of the call that it is the inverse of."""
    is_end: bool = False
    """The call that it undoes was made for a limited time."""
    refusal: tuple[Code, str] | None = None
    """Why its own driver has found that it must not run. The gate puts that on record."""

    @classmethod
    def sole(cls, run_id: str, tool: str, arguments: str) -> Self:
        """The one call that a run without a model makes itself."""
        batch = CallId(run_id).child(1)
        return cls(id=batch.child(1), batch=batch, step=1, position=1, name=tool, arguments=arguments)

    @cached_property
    def tool(self) -> str:
        """`name`, shortened and escaped, since a caller may send anything."""
        return encode(self.name[:100])[1:-1]

    @cached_property
    def parsed(self) -> dict[str, Any] | InvalidArguments:
        try:
            return parse(self.arguments)
        except InvalidArguments as error:
            return error

    @cached_property
    def payload(self) -> str:
        return encode(self.parsed if isinstance(self.parsed, dict) else self.arguments[:MAX_BYTES])


@dataclass(frozen=True)
class Cleared:
    """A call that has passed the gate, and is committed as executing."""

    call: Call
    tool: ToolSpec
    arguments: dict[str, Any]
    preview: Mapping[str, Any] | None = None
    """The facts of the dry run on which it was cleared."""
    account: Account | None = None
    """None when a script or a question resumes."""


class Pending:
    """People must decide first. Present the request again when the run is woken."""


class Frozen(Pending):
    """It may run, but writes are frozen. A thaw wakes its run, and it is then assessed again."""


@dataclass(frozen=True)
class Wait:
    """A wait until a time, and not for a decision."""

    until: float
    why: str
    """For the run's thread. It may name a tool, and holds nobody's text."""
    for_sign_in: bool = False
    """It ends early when the requester connects their account."""


class Postponed(Exception):
    """The call must wait, and has changed nothing. Present it again when the wait is over."""

    def __init__(self, wait: Wait) -> None:
        self.wait = wait
