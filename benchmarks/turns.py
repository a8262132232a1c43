"""Lets benchmarks compile at the same time, and be timed one after another."""

import argparse
import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from subprocess import PIPE, STDOUT
from typing import Any

PROMPT = "Ready. Press Enter when the machine is quiet."


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pause", action="store_true", help="wait for Enter before timing")


def wait(options: argparse.Namespace) -> None:
    if options.pause:
        print(PROMPT, flush=True)
        input()


class Job:
    """A command with `--pause`, or one that never waits. It has started."""

    def __init__(self, title: str, command: Sequence[str]) -> None:
        self.title, self.ready, self._lines = title, threading.Event(), list[str]()
        self._process: Any = subprocess.Popen(
            command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, text=True, start_new_session=True
        )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self) -> None:
        for line in self._process.stdout:
            if line.strip() == PROMPT:
                self.ready.set()
            else:
                self._lines.append(line)
        self.ready.set()

    def finish(self, seconds: float) -> bool:
        """Gives it its turn, prints what it said, and tells whether it ended well in time."""
        with contextlib.suppress(BrokenPipeError), self._process.stdin as answers:
            print(file=answers)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        status = self._process.poll()
        self.stop()
        ending = {0: "", None: "Out of time.\n"}.get(status, "Failed.\n")
        print(f"## {self.title}\n{''.join(self._lines)}{ending}", flush=True)
        return status == 0

    def stop(self) -> None:
        """With the processes that it started."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._reader.join()


def take_turns(commands: Mapping[str, Sequence[str]], preparing: float, seconds: float) -> bool:
    """Starts all. Those not ready after `preparing` seconds are stopped, and the rest are timed
    in order until `seconds` have passed in all. Tells whether every one ended well."""
    start = time.monotonic()
    with contextlib.ExitStack() as stack:
        jobs = [Job(title, command) for title, command in commands.items()]
        for job in jobs:
            stack.callback(job.stop)
        late = [job for job in jobs if not job.ready.wait(start + preparing - time.monotonic())]
        ended = [job.finish(0) for job in late]
        ended += [job.finish(start + seconds - time.monotonic()) for job in jobs if job not in late]
    return all(ended)
