"""Reading recipes from the manual's pages, so that a test runs what a reader would paste."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


class Page:
    def __init__(self, name):
        self.text = (DOCS / name).read_text("utf-8")

    def blocks(self, language=r"\w+"):
        return re.findall(rf"^```{language}\n(.*?)^```", self.text, re.DOTALL | re.MULTILINE)

    def block(self, words):
        """The one block that has these words."""
        [found] = [each for each in self.blocks() if words in each]
        return found

    def section(self, heading):
        """Up to the next heading of any level."""
        return re.search(rf"^#+ {heading}\n(.*?)(?=^##|\Z)", self.text, re.DOTALL | re.MULTILINE)[1]


def type_in(folder, block):
    """Run the `sayso` commands of a block, each of which must succeed. Returns what they printed.

    Where the block shows output after `$ command`, that must match, with "..." for any text.
    """
    shown = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)
    printed = []
    for command, output in shown or [(line, "...") for line in block.splitlines() if line]:
        program, *words = shlex.split(command, comments=True)
        assert program == "sayso", command
        result = folder.run(*words)
        assert result.status == 0, result
        pattern = ".*".join(map(re.escape, re.split(r"\.\.\.\n?", output)))
        assert re.fullmatch(pattern, result.out, re.DOTALL), result.out
        printed.append(result.out)
    return "".join(printed)
