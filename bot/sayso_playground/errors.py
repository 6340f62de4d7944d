"""The refusal that Slack's Web API answers with, and the type of what it exchanges."""

from typing import Any

Json = dict[str, Any]


class SlackError(Exception):
    """Becomes `{"ok": false, "error": code}`. `detail` goes in `response_metadata.messages`."""

    def __init__(self, code: str, detail: str = "", **extra: object) -> None:
        super().__init__(f"{code}: {detail}" if detail else code)
        self.code = code
        self.detail = detail
        self.extra = extra

    def body(self) -> Json:
        body: Json = {"ok": False, "error": self.code, **self.extra}
        if self.detail:
            body["response_metadata"] = {"messages": [f"[ERROR] {self.detail}"]}
        return body
