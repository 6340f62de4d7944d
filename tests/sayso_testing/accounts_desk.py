"""Example tools that can be undone: an account's status and a group's members. A note cannot be."""

from sayso import ToolError, tool

UNDOS = """
[facts.account]
tools = ["set_status"]
read = "get_account"
arguments.user = "args.user"

[tools.set_status]
undo.tool = "set_status"
undo.arguments = { user = "args.user", status = "facts.account.status" }
undo.needed = "facts.account.status != args.status"
undo.unchanged = "current.account.status == args.status"

[facts.group]
tools = ["add_member"]
read = "get_members"

[tools.add_member]
undo.tool = "remove_member"
undo.arguments.user = "args.user"
undo.needed = "!(args.user in facts.group)"
undo.unchanged = "args.user in current.group"
"""


class Desk:
    def __init__(self):
        self.status = dict.fromkeys(["eve", "fay", "gus"], "active")
        self.members = set()
        self.done = []
        self.trouble = None
        """An exception for every write to raise."""

        def note(*what):
            if self.trouble:
                raise self.trouble
            self.done.append(what)

        @tool(scope="read")
        def get_account(user: str) -> dict:
            """Look up an account."""
            if user not in self.status:
                raise ToolError("There is no such account.")
            return {"status": self.status[user]}

        @tool(scope="write")
        def set_status(user: str, status: str) -> None:
            """Set an account's status."""
            note(user, status)
            self.status[user] = status

        @tool(scope="read")
        def get_members() -> list[str]:
            """List the group."""
            return sorted(self.members)

        @tool(scope="write")
        def add_member(user: str, reason: str = "") -> None:
            """Add someone to the group."""
            note(user, "added")
            self.members.add(user)

        @tool(scope="write")
        def remove_member(user: str) -> None:
            """Take someone out of the group."""
            note(user, "removed")
            self.members.discard(user)

        @tool(scope="write")
        def send_note(text: str) -> None:
            """Send a note."""
            note("note", text)

        self.tools = [get_account, set_status, get_members, add_member, remove_member, send_note]


def set_status(user, status="suspended"):
    return "set_status", {"user": user, "status": status}
