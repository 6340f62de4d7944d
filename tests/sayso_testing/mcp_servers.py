"""Real MCP servers and clients, installed on first use into build/ and kept there."""

import sys
from pathlib import Path

from sayso_testing.installing import BUILD, installed
from sayso_testing.programs import require

CACHE = BUILD / "mcp-servers"
GIT_SERVER = "2026.10.19"
GIT_SERVER_SDK = "2.4.1"
FILESYSTEM_SERVER = "2026.8.31"
TYPESCRIPT_SDK = "1.32.3"
ZOD = "4.6.7"
OPENAI_AGENTS = ["openai-agents==0.28.0", "griffelib==2.5.0"]
"""With what its MCP client needs beyond Sayso's own dependencies."""


def git_server_command(repo):
    """`mcp-server-git`, confined to this repository."""
    require("git")

    def install(folder):
        packages = [f"mcp-server-git=={GIT_SERVER}", f"mcp=={GIT_SERVER_SDK}"]
        pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
        return [
            [sys.executable, "-m", "venv", "--without-pip", folder],
            [*pip, "install", "--quiet", "--no-compile", *packages],
        ]

    python = "{}.{}".format(*sys.version_info)
    folder = installed(CACHE / f"git-{GIT_SERVER}-python{python}", install)
    return [str(folder / "bin" / "python"), "-m", "mcp_server_git", "--repository", str(repo)]


def filesystem_server_command(folder):
    """`@modelcontextprotocol/server-filesystem`, confined to this folder."""
    server = node_packages() / "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
    return [require("node"), str(server), str(folder)]


def typescript_server_command():
    """Our own server on the TypeScript SDK. With a port added, it speaks HTTP."""
    server = Path(__file__).parents[1] / "tools" / "typescript_server.cjs"
    return [require("node"), str(server), str(node_packages())]


def openai_agents_folder():
    """For PYTHONPATH."""

    def install(folder):
        pip = [sys.executable, "-m", "pip", "install", "--quiet"]
        return [[*pip, "--no-deps", "--target", folder, *OPENAI_AGENTS]]

    return installed(CACHE / "-".join([*OPENAI_AGENTS, sys.implementation.cache_tag]), install)


def node_packages():
    packages = [
        f"@modelcontextprotocol/server-filesystem@{FILESYSTEM_SERVER}",
        f"@modelcontextprotocol/sdk@{TYPESCRIPT_SDK}",
        f"zod@{ZOD}",
    ]

    def install(prefix):
        quietly = ["--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts"]
        return [[require("npm"), "install", "--prefix", prefix, *quietly, *packages]]

    return installed(CACHE / f"node-{FILESYSTEM_SERVER}-{TYPESCRIPT_SDK}-{ZOD}", install)
