"""Performing `run_script` for any driver: waiting warm for approvals, and riding out a lost sidecar."""

from functools import partial

from sayso.base.outcomes import Code, Outcome
from sayso.gate.gate import Gate
from sayso.gate.journal import Journal
from sayso.requests import Cleared
from sayso.runs.runtime import Runtime
from sayso.runs.scripts.client import SidecarError
from sayso.runs.scripts.running import end_script, run_script
from sayso.runs.scripts.session import ScriptHost
from sayso.runs.waiting import checkpoint, retry_later, wait_warm
from sayso.store.states import RunKind
from sayso.store.tables import Run
from sayso_sandbox.protocol import End

SIDECAR_PATIENCE = 300.0
SIDECAR_PATIENCE_BEFORE_ANY_CALL = 10.0


def perform_script(runtime: Runtime, gate: Gate, cleared: Cleared) -> Outcome:
    """Raises Park if the script has to wait for long."""
    lease = gate.lease
    with lease.db.read() as tx:
        run = tx.get(Run, lease.run_id)
    limits, is_playbook = runtime.config.limits.overridden(run.limits), run.kind == RunKind.PLAYBOOK
    try:
        if not runtime.sidecar:
            raise SidecarError("This worker has no sandbox.")
        may_go_on, shapes = partial(checkpoint, runtime, lease), gate.toolbox.offer.results
        host = ScriptHost(lease, runtime.sidecar, limits, may_go_on, shapes, patient=is_playbook)
        return run_script(host, gate, cleared, partial(wait_warm, runtime, lease))
    except SidecarError:
        begun = len(Journal.load(lease.db, lease.run_id, cleared.call.id))
        worth_waiting = begun or (is_playbook and runtime.sidecar)
        retry_later(lease, SIDECAR_PATIENCE if worth_waiting else SIDECAR_PATIENCE_BEFORE_ANY_CALL)
        advice = "An admin can try `sayso doctor`." if is_playbook else "Make the remaining calls directly."
        end = End("failed", "", f"The sandbox is not available. {advice}", ())
        return end_script(lease, cleared.call, end, Code.SCRIPT_FAILED if begun else Code.SANDBOX_BUSY)
