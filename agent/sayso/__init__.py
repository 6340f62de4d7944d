"""What a plugin needs: `from sayso import Context, Preview, ToolError, tool`."""

from sayso.tools.declaration import tool
from sayso.tools.definition import Context, Preview, ToolError

__all__ = ["Context", "Preview", "ToolError", "tool"]
