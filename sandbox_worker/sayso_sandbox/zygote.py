"""The clean process that every script is forked from.

A fork copies memory, so this process never sees a script, a result or a secret. It gets two requests from
the sidecar: fork a confined child, and kill and reap one. It exits when the sidecar's end closes.
"""

import contextlib
import gc
import json
import os
import posix
import signal
import socket
import sys
from pathlib import Path
from typing import NoReturn

from sayso_sandbox import Unconfined, pipe
from sayso_sandbox.confinement import Walls, memory_file
from sayso_sandbox.runtime import determinism, execution, library


def main() -> None:
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        walls = Walls()
    except (Unconfined, OSError) as error:
        control.send(json.dumps({"error": str(error)}).encode())
        return
    _prepare_interpreter()
    address_space = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")
    control.send(json.dumps({"address_space": address_space, "landlock": walls.landlock_version}).encode())

    children: set[int] = set()
    with contextlib.suppress(ConnectionError):
        while request := control.recv(64):
            if request == pipe.FORK:
                _fork(control, walls, children)
            else:
                children.remove(int(request))
                control.send(b"%d" % _reap(int(request)))
    for child in children:
        _reap(child)
    os._exit(0)


def _prepare_interpreter() -> None:
    # The clock goes first, so that the library's own `from time import ...` lines get the logical one.
    determinism.install()
    library.preload()
    execution.prepare()
    library.seal()
    # The limits on CPU and output arrive as signals, which must be fatal.
    for number in (signal.SIGINT, signal.SIGXCPU, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    # A collection in a child would touch, and so copy, every page that it shares with us.
    gc.collect()
    gc.freeze()


def _fork(control: socket.socket, walls: Walls, children: set[int]) -> None:
    parent = posix.getpid()  # os.getpid is the scripts' constant
    with contextlib.ExitStack() as descriptors:
        try:
            ours, theirs = map(descriptors.enter_context, socket.socketpair())
            # Output goes to a file in memory: it outlives the script, and the kernel limits its size.
            output = memory_file()
            descriptors.callback(os.close, output)
            pid = os.fork()
        except OSError as error:
            control.send(str(error).encode())
            return
        if pid == 0:
            _become_script(theirs.fileno(), output, walls, parent)
        children.add(pid)
        socket.send_fds(control, [b"%d" % pid], [ours.fileno(), output])


def _become_script(channel: int, output: int, walls: Walls, parent: int) -> NoReturn:
    try:
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.dup2(channel, pipe.SCRIPT_FD)
        os.closerange(pipe.SCRIPT_FD + 1, os.sysconf("SC_OPEN_MAX"))
        walls.enter(parent)
        os.write(pipe.SCRIPT_FD, pipe.CONFINED)
        execution.run_next_script()
    except OSError as error:
        print(error, file=sys.stderr)
    finally:
        os._exit(1)


def _reap(pid: int) -> int:
    """The exit code, or minus the signal. Until now the pid could not be reused, so the kill cannot stray."""
    os.kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
