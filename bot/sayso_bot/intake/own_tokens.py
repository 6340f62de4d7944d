"""`/sayso token NAME`: a person makes a token for their own coding agent."""

import re

from sayso.base.refusals import Refused
from sayso.rich_text.blocks import Rendered, code_block, context, line, rich, text
from sayso_bot.bot import Bot
from sayso_bot.replies import Reply, ReplyAddress

COMMAND = re.compile(r"token(?:\s+(\S+))?", re.IGNORECASE)


async def make(bot: Bot, where: ReplyAddress, name: str | None) -> list[Reply]:
    if not name:
        return ["Give the token a name, as in /sayso token laptop."]
    secret = await bot.run(bot.service.gateway.create_own_token, name.lower(), where.user)
    if isinstance(secret, Refused):
        return [secret.reason]
    heading = "Here is your token. Keep it now: it cannot be shown again."
    shown = rich(
        line(heading),
        code_block(f"export SAYSO_TOKEN={secret}"),
        line("Then run ", text("sayso hook claude-code --install", code=True), ", or the same for codex."),
    )
    note = context("It can only ask about a coding agent's actions. The same name again replaces it.")
    # If Slack is away, the request is handled again, and a new token replaces this one.
    await bot.tell_secret(where, Rendered(heading, [shown, note]))
    return []
