"""Running a worker, and trying its model and sidecar. Importing this loads the tools' libraries."""

from sayso.models.conversation import ModelError, Prompt, ToolDefinition, UserText
from sayso.models.providers import USUAL_KEY_VARIABLES, connect
from sayso.scripts.client import Sidecar, SidecarError
from sayso.scripts.private_sidecar import PrivateSidecar
from sayso.tools.registry import Registry
from sayso.worker.process import Worker, working

__all__ = [
    "USUAL_KEY_VARIABLES",
    "ModelError",
    "PrivateSidecar",
    "Prompt",
    "Registry",
    "Sidecar",
    "SidecarError",
    "ToolDefinition",
    "UserText",
    "Worker",
    "connect",
    "working",
]
