"""What a plugin needs: `from sayso import Context, Preview, PreviewChanged, ToolError, tool`."""

from sayso.tools.declaration import tool
from sayso.tools.definition import Context, Preview, PreviewChanged, ToolError

__all__ = ["Context", "Preview", "PreviewChanged", "ToolError", "tool"]
