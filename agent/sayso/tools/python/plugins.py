"""Importing plugins, and finding their tools and previews."""

import hashlib
import importlib
import importlib.util
import inspect
import json
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from sayso.base.scrubbing import Scrubber
from sayso.config import ConfigError, Settings
from sayso.schemas.walker import Part
from sayso.tools.credentials import export_for_plugins, scrubber_for
from sayso.tools.definition import Invoke, Source, Tool
from sayso.tools.python.declaration import DECLARED, Function, declaration_of
from sayso.tools.python.functions import as_preview, as_tool


class Plugins(Source):
    """The tools of the modules that `plugins` lists, and the functions there that rules name as previews."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        if settings.config.plugins:
            export_for_plugins(settings)
        self._imported_before = set(sys.modules)
        self._modules = {entry: self._import(entry) for entry in settings.config.plugins}
        self._brought_in = [sys.modules[name] for name in sys.modules.keys() - self._imported_before]
        self.previews = {
            rule.preview: self._preview(rule.preview, f"rules[{number}].preview")
            for number, rule in enumerate(settings.config.rules, 1)
            if rule.preview
        }
        super().__init__("plugins", self._tools(), self._hidden_tools())

    def _tools(self) -> Iterator[Tool]:
        scrubber = scrubber_for(self._settings)
        for entry, function in self._members():
            if declaration_of(function):
                # Not the path: a deploy into another folder must not void the approvals that wait.
                target = f"plugin:{Path(entry).name}"
                try:
                    yield _without_secret_defaults(as_tool(function, target), scrubber)
                except (TypeError, ValueError) as error:
                    raise ConfigError(f"{_place_of(function, entry)}: {error}.") from None

    def _hidden_tools(self) -> list[str]:
        """A problem for each function with `@tool` that is not loaded, such as a method."""
        modules = [*self._modules.values(), *self._brought_in]
        homes = {id(vars(module)) for module in modules if type(module) is ModuleType}
        loaded = {id(declaration_of(member)) for _, member in self._members()}
        problems = []
        for function, declared in list(DECLARED.items()):
            home = function.__globals__
            # A plugin may well import only some of another module's tools.
            left_behind = any(declaration_of(each) is declared for each in list(home.values()))
            if id(declared) in loaded or left_behind or id(home) not in homes:
                continue
            name = function.__name__
            fix = (
                f"Give it a name at the top of a plugin, as in `{name} = instance.{name}`."
                if "." in function.__qualname__
                else "Put @tool above its other decorators, and have those use functools.wraps."
            )
            problems.append(f"{_place_of(function, name)}: the tool {declared.name} is not loaded. {fix}")
        return problems

    def _preview(self, name: str, key: str) -> Invoke:
        """The plain function of this name. `key` is the setting that asks for it."""
        candidates = {entry: vars(module).get(name) for entry, module in self._modules.items()}
        found = {each: entry for entry, each in candidates.items() if inspect.isfunction(each)}
        if not found:
            raise ConfigError(f"{key}: no plugin has a function named {name}. Define it in one of `plugins`.")
        if len(found) > 1:
            raise ConfigError(f"{key}: {' and '.join(found.values())} each define {name}. Rename one.")
        [(function, entry)] = found.items()
        if declaration_of(function):
            raise ConfigError(
                f"{key}: {name} is a tool, and a preview runs unapproved. Use a plain function."
            )
        try:
            return as_preview(function)
        except (TypeError, ValueError) as error:
            raise ConfigError(f"{_place_of(function, entry)}: {error}.") from None

    def _members(self) -> Iterator[tuple[str, Function]]:
        """Each global once, though one plugin may import it from another."""
        seen = set()
        for entry, module in self._modules.items():
            for member in list(vars(module).values()):
                if id(member) not in seen:
                    seen.add(id(member))
                    yield entry, member

    def _import(self, entry: str) -> ModuleType:
        is_file = entry.endswith(".py") or not all(part.isidentifier() for part in entry.split("."))
        path = (self._settings.directory / entry).resolve()
        if is_file and not path.is_file():
            raise ConfigError(f"plugins: {path} is not a file. Give a .py file or the name of a module.")
        folder = str(path.parent if is_file else self._settings.directory)
        if folder not in sys.path:
            sys.path.append(folder)  # Last, so that a plugin called email.py hides nothing.
        importlib.invalidate_caches()
        try:
            return self._run_file(path) if is_file else importlib.import_module(entry)
        except (Exception, SystemExit) as error:
            raise ConfigError(scrubber_for(self._settings).text(_explain(entry, error))) from None

    def _run_file(self, path: Path) -> ModuleType:
        name = _module_name(path)
        if name in sys.modules and name not in self._imported_before:
            return sys.modules[name]  # An earlier plugin imported it.
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        return module


def _without_secret_defaults(tool: Tool, scrubber: Scrubber) -> Tool:
    for part in Part.root(tool.spec.schema).walk():
        for name, each in part.keywords.get("properties", {}).items():
            default = json.dumps(each.get("default")) if isinstance(each, dict) else ""
            if (shown := scrubber.text(default)) != default:
                raise ValueError(
                    f"the default of {name} is {shown}, which the model and approvers would see. "
                    "Read it inside the function instead"
                )
    return tool


def _module_name(path: Path) -> str:
    """The name under which its neighbours would import this file, unless that means another module."""
    if path.stem in sys.modules:
        origin = getattr(sys.modules[path.stem], "__file__", None)
    else:
        spec = importlib.util.find_spec(path.stem) if path.stem.isidentifier() else None
        origin = spec.origin if spec else None
    if origin and Path(origin).resolve() == path:
        return path.stem
    return f"sayso_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"


def _explain(entry: str, error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}"
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, ModuleNotFoundError):
        cause += ". Install it where Sayso is installed, or correct the name."
    frames = [each for each in traceback.extract_tb(error.__traceback__) if _is_plugin_code(each.filename)]
    if not frames:
        return f"plugins: {entry} cannot be imported: {cause}"
    # The deepest line that the plugin's author can change, which is seldom in a library.
    own = [each for each in frames if Path(each.filename).is_relative_to(Path(frames[0].filename).parent)]
    frame = next((each for each in reversed(own) if "site-packages" not in each.filename), own[-1])
    return f"{frame.filename}, line {frame.lineno}: {cause}"


def _is_plugin_code(filename: str) -> bool:
    return not filename.startswith(("<frozen", str(Path(__file__).parent), *importlib.__path__))


def _place_of(function: Function, entry: str) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f"{code.co_filename}, line {code.co_firstlineno}" if code else entry
