"""The playbooks that a person may run."""

from sayso.config.schema import Playbook
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Rendered, context, shorten
from sayso_bot.bot import Bot
from sayso_bot.playbooks import form

ON_HOME = 6


async def playbook_messages(bot: Bot, user: str, channel: str | None) -> list[Rendered]:
    if not (offered := await bot.run(bot.service.playbooks.open_to, user)):
        return [blocks.said("There are no playbooks that you can run. An admin adds them in sayso.toml.")]
    return blocks.titled("Your playbooks", [_playbook(name, each, channel) for name, each in offered.items()])


async def on_home(bot: Bot, user: str) -> list[Block]:
    if not (offered := [*(await bot.run(bot.service.playbooks.open_to, user)).items()]):
        return []
    shown = [_playbook(name, each, None) for name, each in offered[:ON_HOME]]
    if rest := [name for name, _ in offered[ON_HOME:]]:
        shown.append(context("`/sayso playbooks` also has:", blocks.plain(", ".join(rest), 2000)))
    return [blocks.header("Your playbooks"), *shown, blocks.divider()]


def _playbook(name: str, playbook: Playbook, channel: str | None) -> Block:
    keys = (f"{key}=…" for key in playbook.inputs_schema["properties"])
    usage = shorten(" ".join(["do", name, *keys]), 200)
    button = blocks.button("Run…", form.OPEN, str(form.Order(name, channel)))
    return blocks.section(f"`/sayso {blocks.escape(usage)}`\n{blocks.escape(playbook.description)}", button)
