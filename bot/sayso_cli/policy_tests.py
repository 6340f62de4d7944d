"""`sayso test`: whether calls get the verdicts that a file expects."""

from pathlib import Path

from sayso.base.wording import count
from sayso.config import ConfigError
from sayso.service.what_if import run_policy_tests
from sayso_cli.startup import configured


def run(file: Path | None) -> int:
    with configured(level="error") as settings:
        path = file or settings.directory / "policy-tests.toml"
        if not file and not path.exists():
            raise ConfigError(f"{path} does not exist. `sayso init` writes an example, and keeps your files.")
        results = run_policy_tests(settings, path)
    for result in results:
        print(f"{'ok    ' if result.passed else 'FAILED'}  {result.name}")
        if not result.passed:
            for label, text in ("Expected:", result.expected), ("Got:", result.got), ("Why:", result.got.why):
                print(f"{'':8}{label:10}{text}")
    failed = sum(not result.passed for result in results)
    print(f"\n{count(len(results), 'test')}, {failed or 'none'} failed.")
    return 1 if failed else 0
