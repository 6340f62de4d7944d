"""`undo.*` in `[tools]`, compiled."""

from sayso.config.tool_settings import Undo
from sayso.policy.expressions import Expression


class CompiledUndo:
    def __init__(self, settings: Undo, key: str) -> None:
        """Raises ConfigError if an expression does not compile."""

        def compiled(source: str | None, name: str) -> Expression | None:
            return None if source is None else Expression(source, f"{key}.{name}")

        self.key, self.tool = key, settings.tool
        self.arguments = {
            name: Expression(source, f"{key}.arguments.{name}") for name, source in settings.arguments.items()
        }
        self.needed = compiled(settings.needed, "needed")
        self.unchanged = compiled(settings.unchanged, "unchanged")

    @property
    def expressions(self) -> dict[str, Expression]:
        """By their keys inside `undo`."""
        tests = {"needed": self.needed, "unchanged": self.unchanged}
        arguments = {f"arguments.{name}": each for name, each in self.arguments.items()}
        return arguments | {name: each for name, each in tests.items() if each}
