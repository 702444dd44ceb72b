"""Simulators in other processes, which step at the same time, through Gymnasium's `AsyncVectorEnv`.

Each process holds a share of the rows, so fifty test episodes need no more processes than two do. Starting
one takes seconds, so a run's training and all its evaluations use the same ones.
"""

import multiprocessing.resource_tracker
import multiprocessing.util
import os
import signal
import traceback
import weakref
from functools import partial
from itertools import count
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv

from worldsweep.envs.base import Unsuited
from worldsweep.envs.gym_settings import GymSettings
from worldsweep.envs.gym_simulators import Calls, Simulators
from worldsweep.store.errors import where_raised
from worldsweep.store.sources import PINS_VARIABLE, load_pinned


class Host(gymnasium.Env[Any, Any]):
    """One process's share of each `RemoteSimulators`. It is reached by `call`, which can leave rows out."""

    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, number: int, hosts: int, parent: int) -> None:
        self.number, self.hosts = number, hosts
        self.shares: dict[int, Simulators] = {}
        if os.getpid() != parent and PINS_VARIABLE in os.environ:
            load_pinned()

    def serve(self, method: str, *arguments: Any) -> Any:
        """An exception is given back, since Gymnasium would end the process at one that is raised."""
        try:
            return getattr(self, method)(*arguments)
        except Unsuited as error:
            return error
        except Exception as error:  # a simulator can raise anything, even what cannot be pickled
            failure = RuntimeError(where_raised(error))
            failure.add_note(traceback.format_exc())
            return failure

    def add(self, key: int, settings: GymSettings, rows: int, in_use: set[int]) -> None:
        self.shares = {other: share for other, share in self.shares.items() if other in in_use}
        if own := len(range(self.number, rows, self.hosts)):
            self.shares[key] = Simulators(settings, own)

    def each(self, key: int, method: str, calls: Calls) -> dict[int, Any]:
        return {
            row: getattr(self.shares[key], method)(row // self.hosts, *arguments)
            for row, arguments in calls.items()
            if row % self.hosts == self.number
        }

    def close(self) -> None:
        self.shares.clear()


class Hosts:
    def __init__(self, processes: int) -> None:
        self.keys, self.in_use = count(), set[int]()
        # They keep these signals blocked, so that a run that is told to stop can still save.
        multiprocessing.resource_tracker.ensure_running()  # whose start would unblock them
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        try:
            makers = [partial(Host, number, processes, os.getpid()) for number in range(processes)]
            # Neither CUDA nor OpenGL survives a fork.
            self.vector = AsyncVectorEnv(makers, shared_memory=False, context="spawn", daemon=False)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        # Unlike atexit, this also runs at the end of a worker.
        multiprocessing.util.Finalize(None, self.vector.close, exitpriority=0)

    def ask(self, method: str, *arguments: Any) -> tuple[Any, ...]:
        try:
            answers = self.vector.call("serve", method, *arguments)
        except BaseException as error:  # their answers would now be out of step
            for process in self.vector.processes:
                process.kill()
            self.vector.closed = True
            if isinstance(error, EOFError | ConnectionError):
                raise Unsuited("a simulator's process died, as in a crash or when memory runs out") from None
            raise
        for answer in answers:
            if isinstance(answer, Exception):
                raise answer
        return answers


_hosts: dict[int, Hosts] = {}  # by their number


class RemoteSimulators:
    """Like `Simulators`, with the rows dealt out to `settings.processes` processes."""

    def __init__(self, settings: GymSettings, rows: int) -> None:
        if settings.processes not in _hosts or _hosts[settings.processes].vector.closed:
            _hosts[settings.processes] = Hosts(settings.processes)
        self.hosts = _hosts[settings.processes]
        self.key = next(self.hosts.keys)
        self.hosts.in_use.add(self.key)
        weakref.finalize(self, self.hosts.in_use.discard, self.key)
        self.hosts.ask("add", self.key, settings, rows, self.hosts.in_use.copy())

    def each(self, method: str, calls: Calls) -> list[Any]:
        answers = self.hosts.ask("each", self.key, method, calls) if calls else ()
        return [answers[row % len(answers)][row] for row in calls]
