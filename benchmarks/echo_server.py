"""An MCP server on stdio whose tools cost nothing, so that only what stands before it is measured."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("echo", log_level="WARNING")


async def echo(text: str) -> str:
    """Say the text again."""
    return text


for name in ("read", "write"):
    server.add_tool(echo, name, structured_output=False)
server.run()
