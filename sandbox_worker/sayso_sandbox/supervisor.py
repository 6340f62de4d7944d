"""One script from start to end, and every limit on it. Nothing here trusts the script's process."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from dataclasses import replace

from sayso_sandbox import pipe, protocol
from sayso_sandbox.pipe import Exit
from sayso_sandbox.processes import CannotFork, ScriptProcess
from sayso_sandbox.protocol import Call, End, Load, ProtocolError, SavedFile, Start

AskWorker = Callable[[Call | Load], Awaitable[bytes]]

_TOO_MANY_LOADS = protocol.encode_answer(
    '{"ok": false, "error": {"code": "load_limit", '
    f'"message": "a script may call load, rows, text and attachment at most {protocol.MAX_LOADS} times"}}}}'
)


class Capacity:
    """What all scripts share: slots to execute in, and room to wait."""

    def __init__(self, slots: int, max_waiting: int, slot_wait: float) -> None:
        self.slots = asyncio.Semaphore(slots)
        self.max_waiting = max_waiting
        self.slot_wait = slot_wait
        self.running = 0  # hold a slot
        self.queued = 0  # want one
        self.waiting = 0  # for the worker's answer


class Supervisor:
    def __init__(self, start: Start, capacity: Capacity, ask_worker: AskWorker) -> None:
        self._start = start
        self._limits = start.limits
        self._capacity = capacity
        self._ask_worker = ask_worker
        self._has_slot = False
        self._calls = 0
        self._loads = 0
        self._last_answer = b""
        self._files: dict[str, SavedFile] = {}

    async def run(self, take_process: Callable[[], Awaitable[ScriptProcess]]) -> End:
        """Run the script to its end. Cancelling this kills it."""
        if len(self._start.code.encode("utf-8", "surrogatepass")) > protocol.MAX_CODE_BYTES:
            return End("failed", "", f"The script is longer than {protocol.MAX_CODE_BYTES >> 10} KB.", ())
        try:
            async with asyncio.timeout(None if self._start.resume else self._capacity.slot_wait):
                await self._take_slot()
        except TimeoutError:
            return End("busy", "", "Every slot of the sandbox is in use, so the script did not start.", ())
        try:
            process = await take_process()
            try:
                return self._conclude(process, await self._watch(process))
            finally:
                process.discard()
        except CannotFork as error:
            return End("busy", "", f"The sandbox has no room for another process ({error}).", ())
        finally:
            self._give_slot_back()

    def _conclude(self, process: ScriptProcess, ending: Exit) -> End:
        most = int(self._limits.output_bytes)
        if process.output_size() > most:
            ending = Exit("failed", f"The script printed more than {most:,} bytes. Print a summary instead.")
        return End(
            ending.status,
            process.output(most),
            ending.error,
            tuple(self._files.values()),
            ending.guesses,
            ending.slept,
        )

    async def _watch(self, process: ScriptProcess) -> Exit:
        try:
            async with asyncio.timeout(self._limits.wall_seconds) as clock:
                process.limit(self._limits)
                await process.send(protocol.encode_start(self._start))
                return await self._converse(process, clock)
        except TimeoutError:
            return Exit("timeout", f"The script ran for more than {self._limits.wall_seconds:g} s.")
        except ProtocolError as error:
            return Exit("failed", f"The script was stopped for misusing its pipe to the sandbox: {error}.")
        except (EOFError, ConnectionError, ProcessLookupError):
            return self._explain_death(await process.exit_code())

    async def _converse(self, process: ScriptProcess, clock: asyncio.Timeout) -> Exit:
        while True:
            frame = await pipe.read_frame(process.reader)
            if process.output_size() > self._limits.output_bytes:
                return Exit("failed")
            if isinstance(frame, Exit):
                if frame.status == "stopped" and not self._start.rehearsal:
                    raise ProtocolError("only a rehearsal can stop early")
                return frame
            if isinstance(frame, SavedFile):
                self._save(frame)
                await asyncio.sleep(0)  # a flood must not keep the loop from other scripts
            elif isinstance(frame, Load):
                await process.send(await self._answer_load(frame, clock))
            else:
                await process.send(await self._answer_call(frame, clock))

    async def _answer_call(self, call: Call, clock: asyncio.Timeout) -> bytes:
        self._calls += 1
        if self._last_answer:  # The worker refuses one call past a cap, and hears of no more.
            await asyncio.sleep(0)
            return self._last_answer
        busy = self._calls > self._start.replayed and self._capacity.waiting >= self._capacity.max_waiting
        answer = await self._wait_for_worker(replace(call, busy=busy), clock)
        if self._calls > self._limits.calls or answer[:1] == protocol.FINAL:
            self._last_answer = answer
        return answer

    async def _answer_load(self, load: Load, clock: asyncio.Timeout) -> bytes:
        self._loads += 1
        if self._loads > protocol.MAX_LOADS:
            await asyncio.sleep(0)
            return _TOO_MANY_LOADS
        return await self._wait_for_worker(load, clock)

    async def _wait_for_worker(self, request: Call | Load, clock: asyncio.Timeout) -> bytes:
        """Ask with the slot given back and the wall clock stopped."""
        now = asyncio.get_running_loop().time
        remaining = (clock.when() or 0) - now()
        clock.reschedule(None)
        self._give_slot_back()
        self._capacity.waiting += 1
        try:
            answer = await self._ask_worker(request)
        finally:
            self._capacity.waiting -= 1
        await self._take_slot()
        clock.reschedule(now() + remaining)
        return answer

    def _save(self, file: SavedFile) -> None:
        sizes = {name: len(saved.content) for name, saved in self._files.items()}
        try:
            pipe.check_file(file.name, len(file.content), sizes)
        except ValueError as error:
            raise ProtocolError(str(error)) from None
        self._files[file.name] = file

    def _explain_death(self, code: int) -> Exit:
        if code == -signal.SIGXCPU:
            return Exit("timeout", f"The script used more than {self._limits.cpu_seconds:g} s of CPU time.")
        if code == 0:
            return Exit("ok")
        if code > 0:
            return Exit("failed", f"The script exited with status {code}.")
        cause = signal.strsignal(-code)
        return Exit("failed", f"The script's process died ({cause}). It may have run out of memory or stack.")

    async def _take_slot(self) -> None:
        self._capacity.queued += 1
        try:
            await self._capacity.slots.acquire()
        finally:
            self._capacity.queued -= 1
        self._has_slot = True
        self._capacity.running += 1

    def _give_slot_back(self) -> None:
        if self._has_slot:
            self._has_slot = False
            self._capacity.running -= 1
            self._capacity.slots.release()
