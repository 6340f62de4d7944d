"""Arguments: `mcp` or `openai-agents`, the API's address, and a token.

Prints the tools' names, then the result of each call that it reads, all as lines of JSON.
"""

import asyncio
import contextlib
import json
import sys

kind, url, token = sys.argv[1:]
headers = {"Authorization": f"Bearer {token}"}


async def serve(tools, call_tool):
    print(json.dumps([tool.name for tool in tools]), flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        print((await call_tool(*json.loads(line))).model_dump_json(by_alias=True), flush=True)


async def with_mcp():
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    async with (
        httpx2.AsyncClient(headers=headers, timeout=90) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http)) as client,
    ):
        await serve((await client.list_tools()).tools, client.call_tool)


async def with_openai_agents():
    from agents import set_tracing_disabled
    from agents.mcp import MCPServerStreamableHttp

    set_tracing_disabled(True)
    # Its limit of 5 s stands. Trying again gets past a stalled machine, but never past a longer hold.
    server = MCPServerStreamableHttp({"url": f"{url}/mcp", "headers": headers}, max_retry_attempts=4)
    assert server.client_session_timeout_seconds == 5
    for _ in range(4):
        with contextlib.suppress(Exception):
            await server.connect()
            break
    await serve(await server.list_tools(), server.call_tool)
    await server.cleanup()


asyncio.run({"mcp": with_mcp, "openai-agents": with_openai_agents}[kind]())
