"""Example tools that keep their own record of what they did."""

from sayso import Context, ToolError, tool


class Office:
    def __init__(self):
        self.done = []
        """Each write that took effect, as (tool, arguments...)."""
        self.reads = []
        self.keys = []
        self.data = {}

        @tool(scope="read")
        def lookup(key: str) -> object:
            """Look up one value."""
            self.reads.append(key)
            return self.data.get(key, key)

        @tool(scope="write")
        def send_email(to: str, ctx: Context, body: str = "Hello") -> dict:
            """Send one email."""
            if to == "bounce":
                raise ToolError("No such mailbox.")
            self.done.append(("send_email", to, body))
            self.keys.append(ctx.idempotency_key)
            if to == "flaky":
                raise ConnectionError("The connection dropped.")
            return {"id": f"m{len(self.done)}"}

        @tool(scope="write")
        def refund(order: int, amount: float) -> dict:
            """Refund an order."""
            self.done.append(("refund", order, amount))
            return {"refunded": amount}

        def describe(folder: str) -> str:
            if folder.startswith("missing"):
                raise ToolError("No such folder.")
            return f"Empties {folder}"

        @tool(scope="write", preview=describe)
        def purge(folder: str) -> None:
            """Empty a folder."""
            self.done.append(folder)

        self.tools = [lookup, send_email, refund]
        self.purge = purge
        """A write with a dry run, which a test adds if it needs one."""

    @property
    def emailed(self):
        return [write[1] for write in self.done if write[0] == "send_email"]


def email(to, **more):
    return ("send_email", {"to": to, **more})


def refund(order, amount):
    return ("refund", {"order": order, "amount": amount})


def lookup(key):
    return ("lookup", {"key": key})
