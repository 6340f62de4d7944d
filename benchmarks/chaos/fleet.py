"""The processes, and the faults that strike them."""

import contextlib
import json
import os
import socket
import time

from benchmarks.chaos.pace import allow_more_lookups
from sayso_testing.processes import Process
from sayso_testing.sidecar import running_sidecar

PROCESSES = {"worker": 3, "bot": 2, "api": 1}
SIDECARS = 2
RUNS_BETWEEN_FAULTS = 4
AIMED_KILL, AIM_SECONDS = "worker killed as a write reached its tool", 3
FAULTS = {
    "worker killed": 2,
    AIMED_KILL: 3,
    "bot killed": 2,
    "api killed": 1,
    "sidecar killed": 1,
    "Redis emptied": 1,
    "Slack outage": 0.5,
}
"""With their weights."""
SLACK_FAILURES = [(429, "before"), (503, "before"), (500, "after"), ("hang_up", "after")]
"""Each befalls one message in a hundred."""


class Fleet(contextlib.ExitStack):
    """Each process that is killed is replaced at once, as a platform would."""

    def __init__(self, team, slack, redis, witness):
        super().__init__()
        self._team, self._slack, self._redis, self._witness = team, slack, redis, witness
        self.api_address = self._reserve_address()
        self.struck = []
        """The time and name of each fault."""
        self._exits = []
        self._sidecar_stops = [self.enter_context(contextlib.ExitStack()) for _ in range(SIDECARS)]
        self._processes = {}
        self.callback(self._kill_all)
        self._sidecars = [self._sidecar(number) for number in range(SIDECARS)]
        for role, count in PROCESSES.items():
            self._processes |= {(role, number): self._start(role, number) for number in range(count)}
        for process in self._processes.values():
            process.ready()

    def wreak(self, chance, pace):
        for how, when in SLACK_FAILURES:
            self._slack.fail("chat.*", how, when=when, probability=0.01, seed=chance.getrandbits(32))
        for _ in pace.every(RUNS_BETWEEN_FAULTS, chance):
            (fault,) = chance.choices([*FAULTS], [*FAULTS.values()])
            self.struck.append((time.time(), self._strike(fault, chance)))

    def exits(self):
        """Nothing but a kill should end a process."""
        return self._exits + [_last_words(each) for each in self._processes.values() if not each.alive]

    def _strike(self, fault, chance):
        """Returns the fault that it came to."""
        if fault == "Redis emptied":
            self._redis.stop()
            time.sleep(0.5)
            self._redis.start()
        elif fault == "Slack outage":
            self._slack.outage()
            time.sleep(1)
            self._slack.outage(False)
        elif fault == "sidecar killed":
            number = chance.randrange(SIDECARS)
            self._sidecars[number].process.kill()
            self._sidecar_stops[number].close()
            self._sidecars[number] = self._sidecar(number)
        else:
            role = fault.split()[0]
            place = role, chance.randrange(PROCESSES[role])
            if fault == AIMED_KILL:
                writer = self._next_writer()
                place, fault = (writer, fault) if writer else (place, "worker killed")
            if not (victim := self._processes[place]).alive:
                self._exits.append(_last_words(victim))
            victim.kill()
            self._processes[place] = self._start(*place)
        return fault

    def _next_writer(self):
        """The worker whose write is the next to reach a tool, unless none comes soon."""
        places = {process.pid: place for place, process in self._processes.items()}
        deadline = time.monotonic() + AIM_SECONDS
        with self._witness.file.open() as entries:
            entries.seek(0, os.SEEK_END)
            while time.monotonic() < deadline:
                if not (line := entries.readline()):
                    time.sleep(0.01)
                elif (entry := json.loads(line))["tool"] != "lookup":
                    return places.get(entry["pid"])
        return None

    def _reserve_address(self):
        """It stays bound, so that no other program is given the port while the API is down."""
        held = self.enter_context(socket.socket())
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        return "{}:{}".format(*held.getsockname())

    def _sidecar_url(self, number):
        return f"unix://{self._team.folder}/sandbox-{number % SIDECARS}.sock"

    def _sidecar(self, number):
        return self._sidecar_stops[number].enter_context(running_sidecar(url=self._sidecar_url(number)))

    def _start(self, role, number):
        addresses = {"SAYSO_SANDBOX_URL": self._sidecar_url(number), "SAYSO_API_LISTEN": self.api_address}
        environ = self._slack.bot_environment() | addresses
        return Process(role, self._team.folder, environ, prepare=allow_more_lookups)

    def _kill_all(self):
        """The dead are not kept until now, since each holds files open and there may be hundreds."""
        for process in self._processes.values():
            process.kill()


def _last_words(process):
    return f"{process.log.name} exited: {process.log.read_text()[-500:]}"
