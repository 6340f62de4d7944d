"""Starting a run from a webhook. Its body is outside data, and never becomes the words of a task."""

import hmac
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import structlog
from pydantic_core import from_json

from sayso.base.canonical import digest, encode
from sayso.base.refusals import Cause, Refused
from sayso.config import Settings
from sayso.config.schema import Trigger
from sayso.policy.expressions import Expression, Unevaluable
from sayso.runs.core import Core
from sayso.runs.drivers.playbooks.starting import start_playbook
from sayso.runs.starting import Firing, Started, Task, earlier_run, record_failed, start_run
from sayso.store.states import RunKind

SHORTEST_SECRET = 16

log = structlog.get_logger()


@dataclass(frozen=True)
class Webhook:
    """One request to a trigger."""

    trigger: str
    body: bytes
    bearer: str
    signature: str
    """`sha256=` and the body's HMAC in hex."""
    delivery_id: str | None
    """The sender's own name for it, which a redelivery repeats."""


@dataclass(frozen=True)
class Verified:
    """A webhook that has shown its trigger's secret."""

    webhook: Webhook
    trigger: Trigger
    rate: int
    """The requests that the trigger may get in a minute."""


def verify(core: Core, webhook: Webhook) -> Verified | Refused:
    """Someone without the secret does not learn which triggers there are."""
    with core.db.read() as tx:
        policy = core.in_force.read(tx)
    if policy.fault:
        return Refused(Cause.UNAVAILABLE, policy.fault)
    if trigger := policy.config.triggers.get(webhook.trigger):
        if problem := _secret_problem(core.settings, trigger):
            log.warning("trigger_has_no_secret", trigger=webhook.trigger, why=problem)
        elif _shows(webhook, core.settings.require(trigger.secret_env, "a trigger").encode()):
            return Verified(webhook, trigger, policy.config.limits.token_rate)
    return Refused(
        Cause.NOT_ALLOWED,
        "No trigger has that name and that secret. Send the secret as Authorization: Bearer SECRET, "
        "or sign the body with it in X-Hub-Signature-256.",
    )


def secret_problems(settings: Settings) -> Iterator[str]:
    for name, trigger in settings.config.triggers.items():
        if problem := _secret_problem(settings, trigger):
            yield f"triggers.{name}.secret_env: {problem}"


def fire(core: Core, verified: Verified) -> Started | Refused | None:
    """None if the body does not meet `when`. What cannot start becomes a failed run, which people see."""
    webhook, trigger = verified.webhook, verified.trigger
    try:
        variables = {"body": from_json(webhook.body, allow_inf_nan=False)}
    except ValueError as error:
        return Refused(Cause.INVALID, f"The body is not JSON: {error}.")
    task = _task(webhook, trigger)
    try:
        if trigger.when and not Expression(trigger.when, "when").is_true(variables):
            return None
        if trigger.key:
            key = digest(encode(Expression(trigger.key, "key").key(variables)))
            task = replace(task, firing=Firing(webhook.trigger, key))
        started = _start(core, task, trigger, variables)
    except Unevaluable as error:
        started = Refused(Cause.INVALID, f"The body does not fit the trigger: {error}.")
    if isinstance(started, Started):
        return started
    return _report(core, task, started)


def _report(core: Core, task: Task, refused: Refused) -> Started | Refused:
    """The failed run has keys of its own, so the webhook can be sent again once the cause is mended."""
    assert task.firing
    with core.db.write() as tx:
        if earlier := earlier_run(tx, task):
            return Started(earlier.id, new=False)
    name, why = task.firing.trigger, core.scrubber.text(refused.reason)
    failed = replace(task, key=f"failed {task.key}", firing=Firing(name, digest(f"failed {task.firing.key}")))
    advice = f"An admin can change [triggers.{name}] in sayso.toml."
    storm = record_failed(core, failed, f"The trigger could not start it: “{why}” {advice}")
    return storm or Refused(Cause.NOT_ALLOWED if refused.code == Cause.NOT_ALLOWED else Cause.INVALID, why)


def _task(webhook: Webhook, trigger: Trigger) -> Task:
    body = webhook.body.decode()
    return Task(
        key=f"trigger {webhook.trigger} {webhook.delivery_id or uuid.uuid4()}",
        requester=trigger.user,
        text=trigger.task or f"do {trigger.playbook}",
        origin="trigger",
        channel=trigger.channel,
        shared=body,
        kind=RunKind.PLAYBOOK if trigger.playbook else RunKind.AGENT,
        caller=trigger.playbook,
        firing=Firing(webhook.trigger, digest(body)),
    )


def _start(core: Core, task: Task, trigger: Trigger, variables: dict[str, Any]) -> Started | Refused:
    if not trigger.playbook:
        return start_run(core, task)
    inputs = {name: Expression(source, name).data(variables) for name, source in trigger.inputs.items()}
    return start_playbook(core, task, trigger.playbook, inputs)


def _secret_problem(settings: Settings, trigger: Trigger) -> str | None:
    if len(settings.get(trigger.secret_env) or "") >= SHORTEST_SECRET:
        return None
    return (
        f"{trigger.secret_env} must hold a secret of at least {SHORTEST_SECRET} characters. "
        "Until it does, the trigger starts nothing."
    )


def _shows(webhook: Webhook, secret: bytes) -> bool:
    signature = f"sha256={hmac.new(secret, webhook.body, 'sha256').hexdigest()}"
    is_signed = hmac.compare_digest(webhook.signature.encode(), signature.encode())
    return is_signed or hmac.compare_digest(webhook.bearer.encode(), secret)
