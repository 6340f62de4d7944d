"""What a plugin needs: `from sayso import Context, Preview, PreviewChanged, ToolError, TryAgain, tool`."""

from sayso.tools.definition import Context, Preview, PreviewChanged, ToolError, TryAgain
from sayso.tools.python.declaration import tool

__all__ = ["Context", "Preview", "PreviewChanged", "ToolError", "TryAgain", "tool"]
