"""A sidecar of the worker's own, for when no SAYSO_SANDBOX_URL is set."""

import logging
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Self

from sayso.runs.scripts.client import SidecarError
from sayso_sandbox import bare_environment

log = logging.getLogger(__name__)

START_SECONDS = 60.0
STOP_SECONDS = 10.0
RETRY_SECONDS = 2.0
LONGEST_TEMP_PATH = 70  # a socket's whole path must fit in about 100 bytes


class PrivateSidecar:
    """Runs a sidecar on a private socket, and restarts it if it dies.

    The sidecar exits when its standard input closes, so it cannot outlive this process.
    """

    url: str

    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._changing = threading.Lock()

    def __enter__(self) -> Self:
        parent = None if len(tempfile.gettempdir().encode()) <= LONGEST_TEMP_PATH else "/tmp"
        self._folder = Path(tempfile.mkdtemp(prefix="sayso-", dir=parent))
        self.url = f"unix://{self._folder}/sandbox.sock"
        try:
            self.process = self._launch()
        except BaseException:
            shutil.rmtree(self._folder, ignore_errors=True)
            raise
        self._supervisor = threading.Thread(target=self._supervise, name="sayso-sidecar", daemon=True)
        self._supervisor.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        with self._changing:
            self.process.terminate()
        self._supervisor.join(STOP_SECONDS)
        self.process.kill()
        self._supervisor.join()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _launch(self) -> subprocess.Popen[str]:
        self._folder.mkdir(mode=0o700, exist_ok=True)  # a cleaner of temporary files may have been by
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "sayso_sandbox", "--listen", self.url, "--exit-with-stdin"],
            env=bare_environment(),
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,  # Ctrl-C is for the worker, which parks its scripts first
        )
        assert process.stdout
        patience = threading.Timer(START_SECONDS, process.kill)
        patience.daemon = True
        patience.start()
        reason = f"it exited, or was not ready within {START_SECONDS:g} s"
        try:
            for line in process.stdout:
                if self.url in line and line.startswith("Running scripts"):
                    return process
                reason = line.strip()
        finally:
            patience.cancel()
        process.communicate()
        raise SidecarError(f"The sandbox could not start: {reason}")

    def _supervise(self) -> None:
        while True:
            with self.process as process:
                for line in process.stdout or ():
                    log.warning("The sandbox says: %s", line.rstrip())
            if not self._relaunch():
                return

    def _relaunch(self) -> bool:
        while True:
            with self._changing:
                if self._stopping.is_set():
                    return False
                log.warning("The sandbox exited with status %s; restarting it.", self.process.returncode)
                try:
                    self.process = self._launch()
                    return True
                except (SidecarError, OSError) as error:
                    log.error("%s", error)
            self._stopping.wait(RETRY_SECONDS)
