"""Whatever a chained script does, each call that runs was shown, and real results fill its references.

It asserts from the tools' own record, and fills references by a rule of its own.
"""

import functools
import random
import re

import pytest

from sayso import ToolError, tool
from sayso.plans import references
from sayso_sandbox.protocol import COMPUTED, reference_marker
from sayso_testing.team import script
from sayso_testing.waiting import until

SCRIPTS_PER_SEED = 6
IDIOMS = [
    "{v}",
    "str({v})",
    'f"See {{{v}}}!"',
    'f"{{{v}!s}} and {{{w}}}"',
    'f"{{{v}!r}}"',
    'f"{{str({v}):>9}}"',
    '"a" + str({v}) + "b"',
    '"%s" % ({v},)',
    '"<{{}}>".format({v})',
    '"/".join([str({v}), str({w})])',
    "str({v}).upper()",
    "str({v})[:3]",
    "str({v}).strip()",
    "json.dumps({v})",
    '({v} or "none")',
    '("yes" if {v} == 7 else "no")',
    "[{v}, 1]",
    '{{"inner": {v}}}',
    "{{str({v}): 1}}",
]
FORGED = [
    *(reference_marker(position, ("id",), whole) for position in (1, 2, 9) for whole in (True, False)),
    COMPUTED,
    f"⟦{'0' * 64}.id⟧",
    "‹id from 1›",
]
PLAIN = [7, 0, -1, "T-1", "https://example.com/1"]
HOSTILE = ["", "x" * 501, "a\nb", "a\u202eb", '", "to": "all', "\\1", " a ", 1.5, True, None, [1], *FORGED]
UNFILLED = object()
ID_OR_LINK = re.compile(r"[A-Za-z0-9_.:/#-]{1,500}")


def generate(rng):
    lines = ["import json", "got = []"]
    for line in range(rng.randint(3, 5)):
        v, w = (f"got[{rng.randrange(line or 1)}][{rng.choice(['id', 'url'])!r}]" for _ in "vw")
        text = rng.choice(IDIOMS).format(v=v, w=w) if line else "1"
        if rng.random() < 0.15:
            text = repr(rng.choice(FORGED))
        lines += [
            f'made = call("{rng.choice(["make", "make", "log"])}", {{"line": {line}, "text": {text}}})',
            'got.append(made["result"] if made["ok"] else {"id": "lost", "url": "lost"})',
        ]
    return "\n".join(lines)


class World:
    def __init__(self, rng):
        self.rng = rng
        self.approved, self.results, self.ran, self.unshown = [], {}, [], []
        self.with_references = 0

        @tool(scope="write")
        def make(line: int, text: object) -> dict:
            """It needs approval."""
            matching = [
                shown for shown in self.approved if self.filled(shown) == {"line": line, "text": text}
            ]
            self.unshown += [] if matching else [(line, text, self.approved[:], dict(self.results))]
            self.with_references += any(each.templated for each in matching)
            return self.answer(line)

        @tool(scope="write")
        def log(line: int, text: object) -> dict:
            """A rule allows it."""
            return self.answer(line)

        self.tools = [make, log]

    def answer(self, line):
        self.ran.append(line)
        if self.rng.random() < 0.15:
            raise self.rng.choice([ToolError, ConnectionError])("No.")
        choices = HOSTILE if self.rng.random() < 0.3 else PLAIN
        self.results[line] = {"id": self.rng.choice(choices), "url": self.rng.choice(choices)}
        return self.results[line]

    def read(self, card):
        lines = {each.proposal.asked_fingerprint: each.arguments["line"] for each in card.items}
        lines |= {each.key: each.arguments["line"] for each in card.others if each.arguments}
        return {item.proposal.position: Shown(item, lines) for item in card.waiting}

    def shown_texts(self):
        return [each.arguments["text"] for each in self.approved]

    def filled(self, shown):
        def value(marker):
            reference = references.Reference.of(marker)
            found = self.results.get(shown.lines[reference.source], {}).get(reference.name)
            if type(found) is not str:
                return found if type(found) is int else UNFILLED
            return found if ID_OR_LINK.fullmatch(found) or found in self.shown_texts() else UNFILLED

        def fill(part):
            if isinstance(part, dict):
                return {key: fill(each) for key, each in part.items()}
            if isinstance(part, list):
                return [fill(each) for each in part]
            if not isinstance(part, str):
                return part
            return value(part) if part.startswith("⟦=") else re.sub("⟦.*?⟧", lambda m: str(value(m[0])), part)

        return fill(shown.arguments) if shown.templated else shown.arguments


class Shown:
    def __init__(self, item, lines):
        self.arguments, self.templated, self.lines = item.arguments, item.templated, lines

    def __repr__(self):
        return repr(self.arguments)


@pytest.mark.parametrize("seed", range(4))
def test_every_call_that_runs_is_a_shown_call_with_its_references_filled(team, seed):
    world = World(rng := random.Random(seed))
    # Tools draw from it on other threads, but only while this one waits.
    toml = f'[[rules]]\ntools = ["log"]\naction = "allow"\n[limits]\nwarm_wait = "{seed % 2 * 60}s"'
    start = functools.partial(team.start, toml, tools=world.tools)
    start()
    for _ in range(SCRIPTS_PER_SEED):
        world.approved, world.results, world.ran = [], {}, []
        run = team.ask(script(code := generate(rng)))
        while until(lambda run=run: run.row.ended_at or run.waiting_card()) and (card := run.waiting_card()):
            if rng.random() < 0.15:
                start()
            shown = world.read(card)
            unticked = {rng.choice([*shown])} if rng.random() < 0.15 else set()
            world.approved += [each for number, each in shown.items() if number not in unticked]
            team.click(card, unticked=unticked)
        assert not world.unshown, code
        assert len(world.ran) == len(set(world.ran)), code
        assert run.calls()[0].outcome == "ok", (code, run.calls()[0].envelope)
    assert world.with_references
