"""Whether scripts would start: they are compiled and their imports are checked, and none is run.

It reads a JSON list of sources, and writes a list with a problem or null for each. It needs no confinement,
so it works on any host.
"""

import ast
import json
import sys
import warnings

from sayso_sandbox.runtime import library


def problem_in(source: str) -> str | None:
    try:
        compile(source, "<script>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        problem = library.check_imports(ast.parse(source))
    except SyntaxError as error:
        return f"Line {error.lineno}: {error.msg}."
    except (ValueError, RecursionError, MemoryError) as error:
        return f"It cannot be compiled: {error}."
    return problem and problem.removesuffix(" Nothing was run.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    library.preload()
    json.dump([problem_in(source) for source in json.load(sys.stdin)], sys.stdout)
