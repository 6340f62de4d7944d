"""What an MCP server said besides its structured content is part of the record."""

import json

from sayso_testing.mcp_servers import typescript_server_command
from sayso_testing.model_server import Calls


def test_it_is_searched_and_told_in_the_story(team, cli):
    command = json.dumps(typescript_server_command())
    team.start(f'[mcp.maps]\ncommand = {command}\nreads = ["*"]\nconnect_timeout = "2m"')
    run = team.ask(Calls(("maps_pin", {"at": [1, 2]})))
    run.ended()
    assert "maps_pin" in cli("private").out
    assert "Pinned, but the map is private." in cli("show", run.id).out
