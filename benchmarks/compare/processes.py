"""Child processes that have a time limit, and that leave nothing running."""

import os
import select
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

Command = Sequence[str | int | Path]

BAD_INPUT = 2

# The form of libfabric's tcp provider that every release has, and that Open MPI 4 and 5 run on.
FABRIC_PROVIDER = "tcp;ofi_rxm"
ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "FI_PROVIDER": FABRIC_PROVIDER, "FI_TCP_IFACE": "lo"}


class UnavailableError(Exception):
    """This machine or this build lacks something that a measurement needs."""


class RunError(Exception):
    """A program failed, hung or got a wrong result."""


class Child:
    """A process that lasts until the end of a `with`. No wait for it exceeds `limit` seconds."""

    def __init__(self, command: Command, limit: float, variables: Mapping[str, str] = {}) -> None:
        words = [str(word) for word in command]
        self._line = shlex.join(words)
        self._limit = limit
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                words,
                env={**os.environ, **ON_LOOPBACK, **variables},
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                start_new_session=True,
            )
        except OSError as error:
            self._errors.close()
            raise UnavailableError(f"cannot run {words[0]}: {error.strerror}") from error
        self.pid = self._process.pid

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        # mpirun's ranks have process groups of their own, so it must get the chance to end them.
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self._process.poll() is None:
                os.killpg(self.pid, number)
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(3)
        self._process.__exit__(None, None, None)
        self._errors.close()

    def write_line(self, line: str) -> None:
        assert self._process.stdin
        try:
            self._process.stdin.write(f"{line}\n".encode())
        except BrokenPipeError:
            raise self._failure() from None

    def read_line(self) -> str:
        assert self._process.stdout
        if not select.select([self._process.stdout], [], [], self._limit)[0]:
            raise self._failure()
        if line := self._process.stdout.readline():
            return line.decode().strip()
        self.finish()
        raise self._failure()

    def finish(self) -> str:
        """Closes its input, waits for it to succeed, and returns the rest of its output."""
        try:
            output, _ = self._process.communicate(timeout=self._limit)
        except subprocess.TimeoutExpired:
            raise self._failure() from None
        if self._process.returncode != 0:
            raise self._failure()
        return output.decode()

    def _failure(self) -> Exception:
        self._errors.seek(0)
        # The last line serves as the cause, and mpirun's is a row of dashes.
        complaint = self._errors.read().decode(errors="replace").strip("-\n ")
        status = self._process.poll()
        if status == BAD_INPUT and complaint:
            return UnavailableError(complaint.splitlines()[-1])
        end = f"exceeded {self._limit:g} s" if status is None else f"ended with status {status}"
        return RunError(f"{self._line} {end}\n{complaint[-1500:]}".strip())


def run(command: Command, limit: float, variables: Mapping[str, str] = {}) -> str:
    with Child(command, limit, variables) as child:
        return child.finish()
