"""The standard library that scripts get. A script cannot open a file, so all of it is loaded beforehand."""

import ast
import contextlib
import importlib
import importlib.resources
import io
import mimetypes
import os
import pkgutil
import platform
import socket
import sys
import warnings
import zoneinfo
from collections.abc import Iterator
from typing import NoReturn

from sayso_sandbox.runtime.determinism import replace

# Named to the model when an import is refused.
_OFFERED = """
array ast asyncio base64 binascii bisect bz2 calendar cmath codecs collections colorsys configparser
contextlib copy csv dataclasses datetime decimal difflib email enum fnmatch fractions functools graphlib gzip
hashlib heapq hmac html io ipaddress itertools json logging lzma math mimetypes numbers operator pathlib
pickle plistlib pprint queue quopri random re secrets shlex sqlite3 statistics string struct sys tarfile
textwrap time tomllib traceback types typing unicodedata urllib.parse uuid warnings xml zipfile zlib zoneinfo
"""

# Less often wanted, or imported by the others only when first used.
_ALSO_LOADED = """
__future__ _ast_unparse _pydatetime _pydecimal _pylong _strptime _colorize abc annotationlib argparse atexit
compression.bz2 compression.gzip compression.lzma compression.zlib compression.zstd concurrent.futures.thread
contextvars copyreg dis encodings errno gc getopt gettext glob http http.cookies inspect keyword linecache
locale marshal ntpath optparse pickletools posixpath pyexpat reprlib resource sched shutil signal stat
string.templatelib stringprep symtable sysconfig threading timeit token tokenize unittest
unittest.mock wave weakref _md5 _sha1 _sha2 _sha256 _sha512 _sha3 _blake2
"""

_LOADED_WITH_SUBMODULES = ("collections", "email", "encodings", "html", "json", "re", "sqlite3", "xml")

# In memory because other modules import them, but useless: better to say so before the first call.
_USELESS = "ctypes http.client pyseccomp sayso_sandbox select socket ssl subprocess tempfile urllib.request"


def preload() -> None:
    with warnings.catch_warnings(action="ignore"):
        for name in (*_OFFERED.split(), *_ALSO_LOADED.split()):
            _import_if_present(name)
        for name in _LOADED_WITH_SUBMODULES:
            if package := sys.modules.get(name):
                for module in pkgutil.walk_packages(package.__path__, f"{name}."):
                    if not module.name.endswith((".__main__", ".tool")):
                        _import_if_present(module.name)
    _preload_time_zones()
    _keep_sqlite_in_memory()
    replace(mimetypes, knownfiles=[])  # the host's own tables differ from one sidecar to the next
    mimetypes.init()
    host = os.uname_result(("Linux", "sandbox", "", "", platform.machine()))
    replace(os, uname=lambda: host, getpid=lambda: 1, getcwd=lambda: "/", cpu_count=lambda: 1)
    replace(platform, _uname_cache=None)
    replace(socket, gethostname=lambda: host.nodename, getfqdn=lambda name="": name or host.nodename)


def seal() -> None:
    """From here on, importing what is not loaded fails with advice."""
    sys.meta_path[:] = [_NothingMore()]
    sys.path.clear()
    sys.path_importer_cache.clear()
    sys.argv[:] = ["script"]


def check_imports(tree: ast.AST) -> str | None:
    """Why one of the script's imports would fail, if any would."""
    for node in _unguarded_imports(tree):
        if isinstance(node, ast.Import):
            missing = [alias.name for alias in node.names if not _is_available(alias.name)]
        elif node.level or not _is_available(module := node.module or ""):
            missing = ["." * node.level + (node.module or "")]
        else:
            names = (alias.name for alias in node.names if alias.name != "*")
            missing = [f"{module}.{name}" for name in names if not _has(module, name)]
        if missing:
            return f"Line {node.lineno}: {_advice(missing[0])} Nothing was run."
    return None


class _NothingMore:
    def find_spec(self, name: str, path: object = None, target: object = None) -> NoReturn:
        raise ModuleNotFoundError(_advice(name), name=name)


def _advice(name: str) -> str:
    offered = ", ".join(module for module in _OFFERED.split() if module in sys.modules)
    return (
        f"{name} cannot be imported. A script has no network, files, processes or installed packages, and "
        f"reaches the outside only through the built-in call(). Available: {offered}."
    )


def _is_available(name: str) -> bool:
    return sys.modules.get(name) is not None and not _is_useless(name)


def _is_useless(name: str) -> bool:
    return any(f"{name}.".startswith(f"{useless}.") for useless in _USELESS.split())


def _has(module: str, name: str) -> bool:
    try:
        return hasattr(sys.modules[module], name) and not _is_useless(f"{module}.{name}")
    except ImportError:  # the module loads that name lazily
        return False


def _unguarded_imports(tree: ast.AST) -> Iterator[ast.Import | ast.ImportFrom]:
    """Imports in source order, but for those whose failure the script expects or that never run."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield node
        elif isinstance(node, ast.Try) and _expects_import_error(node):
            pending += reversed([*node.orelse, *node.finalbody])
        elif isinstance(node, ast.If) and "TYPE_CHECKING" in _names_in(node.test):
            pending += reversed(node.orelse)
        elif not isinstance(node, ast.expr):
            pending += reversed(list(ast.iter_child_nodes(node)))


def _expects_import_error(attempt: ast.Try) -> bool:
    signs = {"ImportError", "ModuleNotFoundError"}
    # `except Exception` around a whole loop is no sign that the script can do without the import.
    if not any(isinstance(node, ast.Call) for statement in attempt.body for node in ast.walk(statement)):
        signs |= {"Exception", "BaseException"}
    caught = (_names_in(each.type) if each.type else {"BaseException"} for each in attempt.handlers)
    return any(names & signs for names in caught)


def _names_in(expression: ast.expr) -> set[str]:
    return {getattr(node, "id", getattr(node, "attr", "")) for node in ast.walk(expression)}


def _import_if_present(name: str) -> None:
    # Some depend on the version of Python, on how it was built, or on Windows.
    with contextlib.suppress(ImportError):
        importlib.import_module(name)


def _keep_sqlite_in_memory() -> None:
    """A large sort would otherwise spill to a temporary file."""
    if sqlite3 := sys.modules.get("sqlite3"):
        connect = sqlite3.connect

        def connect_without_files(*args: object, **kwargs: object) -> object:
            connection = connect(*args, **kwargs)
            connection.execute("PRAGMA temp_store = MEMORY")
            return connection

        replace(sqlite3, connect=connect_without_files)


def _preload_time_zones() -> None:
    package = importlib.resources.files("tzdata")
    folder = package / "zoneinfo"
    zones = {key: (folder / key).read_bytes() for key in (package / "zones").read_text().split()}

    def open_zone(key: str) -> io.BytesIO:
        if key not in zones:
            raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
        return io.BytesIO(zones[key])

    zoneinfo.reset_tzpath([])
    replace(sys.modules["zoneinfo._common"], load_tzdata=open_zone)
    replace(zoneinfo, available_timezones=lambda: set(zones))
