"""What a plugin needs: `from sayso import Context, ToolError, tool`."""

from sayso.tools.declaration import tool
from sayso.tools.definition import Context, ToolError

__all__ = ["Context", "ToolError", "tool"]
