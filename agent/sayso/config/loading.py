"""Reading `sayso.toml` and `.env`, as people's editors really save them."""

import codecs
import difflib
import hashlib
import io
import os
import re
import time
import tomllib
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import Binding, parse_stream
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from sayso.config.errors import ConfigError
from sayso.config.schema import Config
from sayso.config.values import Section

Root = typing.TypeVar("Root", bound=Section)
"""The model of a whole file."""

_INVISIBLE = "[\u00a0\u200b\u200e\u200f\u2060\ufeff]"
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_HOW_TO_WRITE = {
    "int_type": "write a whole number, without quotes",
    "float_type": "write a number, without quotes",
    "bool_type": "write true or false, without quotes",
    "string_type": "write it in quotes",
    "list_type": 'write a list, such as ["one", "two"]',
    "string_too_short": "it is empty; fill it in or remove it",
    "too_short": "the list is empty; fill it in or remove it",
}


@dataclass(frozen=True)
class Settings:
    config: Config
    directory: Path
    """Where `sayso.toml` is; its paths are relative to this."""
    environ: Mapping[str, str] = field(repr=False)
    """The process's environment, over `.env`."""
    read_at: float = field(default_factory=time.time, kw_only=True, compare=False)
    """Just before `sayso.toml` was read."""

    def get(self, variable: str) -> str | None:
        value = self.environ.get(variable, "").strip()
        if _UNDECODED_BYTE.search(value):
            raise ConfigError(f"{variable} is not UTF-8 text. Write a binary value in hex or base64.")
        return value or None

    def require(self, variable: str, purpose: str) -> str:
        if value := self.get(variable):
            return value
        raise ConfigError(
            f"{variable} is not set, and {purpose} needs it. "
            f"Put it in the environment or in {self.directory / '.env'}."
        )

    @property
    def digest(self) -> str:
        """Changes when the configuration's meaning does, and not with its comments or line endings."""
        return hashlib.sha256(self.config.model_dump_json(exclude_unset=True).encode()).hexdigest()

    @property
    def database_url(self) -> str:
        url = self.get("DATABASE_URL") or f"sqlite:///{self.directory / '.sayso' / 'sayso.db'}"
        if re.match(r"[\w+]+://[^:/]*:[^@]*@([^?]*|[^=]*)@", url):
            # The rest of the password would be taken for the host, and shown in every message about it.
            raise ConfigError("The password in DATABASE_URL holds an @. Write it as %40.")
        return re.sub(r"^postgres(ql)?://", "postgresql+psycopg://", url)

    @property
    def database_connections(self) -> int | None:
        most = self.get("SAYSO_DATABASE_CONNECTIONS")
        if most and not (re.fullmatch("[0-9]{1,4}", most) and int(most) >= 2):
            raise ConfigError(f"SAYSO_DATABASE_CONNECTIONS must be a number from 2 to 9999, not {most!r}.")
        return int(most) if most else None

    @property
    def redis_url(self) -> str:
        """The opt-out has a variable of its own, because Heroku rewrites REDIS_URL."""
        url = self.require("REDIS_URL", "the queue")
        verify = (self.get("SAYSO_REDIS_VERIFY_TLS") or "true").lower()
        if verify not in ("true", "false"):
            raise ConfigError(f"SAYSO_REDIS_VERIFY_TLS must be true or false, not {verify!r}.")
        if verify == "false" and url.startswith("rediss://"):
            return f"{url}{'&' if '?' in url else '?'}ssl_cert_reqs=none"
        return url


def load_settings(path: Path | None = None, environ: Mapping[str, str] = os.environ) -> Settings:
    path = (path or Path(environ.get("SAYSO_CONFIG") or "sayso.toml")).absolute()
    if not path.exists():
        raise ConfigError(f"{path} does not exist. Run `sayso init` to write one, or set SAYSO_CONFIG.")
    read_at = time.time()
    config = parse_config(_read(path), str(path), path.parent)
    exported = {name: value for name, value in environ.items() if value}
    return Settings(config, path.parent, {**_read_dotenv(path.parent / ".env"), **exported}, read_at=read_at)


def parse_config(text: str, source: str = "sayso.toml", directory: Path = Path()) -> Config:
    """The files that it names are read from `directory`."""

    def read_named(path: str) -> str:
        try:
            return _read(directory / path)
        except ConfigError as error:
            raise ValueError(str(error).removesuffix(".")) from None

    return _parse(Config, text, source, read_named)


def load_file(model: type[Root], path: Path) -> Root:
    """Any other TOML file, with the same care and the same messages."""
    return _parse(model, _read(path), str(path))


def _parse(model: type[Root], text: str, source: str, context: object = None) -> Root:
    try:
        return model.model_validate(tomllib.loads(text), context=context)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{source} is not valid TOML: {error}.{_typing_hint(text, str(error))}") from None
    except ValidationError as error:
        problems = (f"{source}: {_explain(model, problem)}" for problem in error.errors())
        raise ConfigError("\n".join(problems)) from None


def _read(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise ConfigError(f"{path} is not UTF-8 text. Save the file as UTF-8.")
    return re.sub(r"\r+\n?", "\n", text)


def _read_dotenv(path: Path) -> dict[str, str]:
    if not path.exists() or path.is_dir():  # Some people call their virtual environment .env.
        return {}
    text = _read(path)
    for binding in parse_stream(io.StringIO(text)):
        if problem := _dotenv_problem(binding):
            blank_lines = len(re.findall("\n", re.split(r"\S", binding.original.string)[0]))
            raise ConfigError(f"{path}, line {binding.original.line + blank_lines}: {problem}.")
    # No interpolation: a `$` in a secret is part of the secret.
    values = dotenv_values(stream=io.StringIO(text), interpolate=False)
    return {name: value for name, value in values.items() if value}


def _dotenv_problem(binding: Binding) -> str | None:
    """The value is never repeated, and never repaired: it is probably a secret."""
    name, value = binding.key, binding.value
    if binding.error or (name and value is None) or (value or "").startswith(tuple("“”‘’")):
        return "write NAME=value, with straight quotes or none"
    if name and re.search(_INVISIBLE, f"{name}{value}"):
        return "the line holds an invisible character or a no-break space; type it again"
    if name and not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        return "write NAME=value, with only letters, digits and _ in the name"
    return None


def _typing_hint(text: str, error: str) -> str:
    place = re.search(r"line (\d+)", error)
    line = text.split("\n")[int(place[1]) - 1] if place else text
    if re.search("[“”‘’]", line):
        return ' Replace the curly quotes with straight ones (").'
    if line.lstrip().startswith("```"):
        return " Remove the ``` lines, which came with the copied text."
    if re.search(_INVISIBLE, line):
        return " The line holds an invisible character or a no-break space; type it again."
    if "\\" in line:
        return " Write a path with forward slashes, or in 'single quotes'."
    return ""


def _explain(root: type[Section], problem: ErrorDetails) -> str:
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])[1:]
    if problem["type"] == "missing":
        return f"{key} is required. Add it."
    if problem["type"] == "extra_forbidden":
        name = str(problem["loc"][-1])
        known = _keys_at(root, problem["loc"][:-1])
        if name in root.model_fields and len(problem["loc"]) > 1:
            return f"{key} is not a setting. Move {name} above the first [section]."
        if close := difflib.get_close_matches(name.lower(), known, 1):
            return f"{key} is not a setting. Did you mean {close[0]}?"
        return f"{key} is not a setting. Remove it; the settings here are {', '.join(known)}."
    if problem["type"] == "literal_error":
        return f"{key}: {problem['input']!r} is not a choice. Write {problem['ctx']['expected']}."
    if problem["type"] == "list_type" and key in ("rules", "tests"):
        return f"{key}: begin each {key[:-1]} with [[{key}]], in double brackets."
    message = _HOW_TO_WRITE.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}." if key else f"{message}."


def _keys_at(section: type[Section], location: tuple[int | str, ...]) -> list[str]:
    for part in location:
        if isinstance(part, str) and part in section.model_fields:
            annotation = section.model_fields[part].annotation
            for inner in (annotation, *typing.get_args(annotation)):
                if isinstance(inner, type) and issubclass(inner, Section):
                    section = inner
    return [info.alias or name for name, info in section.model_fields.items()]
