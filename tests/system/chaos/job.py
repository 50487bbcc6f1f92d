"""The processes of one job, and all that they have reported. rank.cc describes what is said."""

import contextlib
import os
import re
import selectors
import signal
import time
from dataclasses import dataclass
from typing import NamedTuple

from cluster import SCRATCH


class Violation(Exception):
    """A hang, a crash, a wrong result or a second group. No load on the machine excuses it."""


class Group(NamedTuple):
    members: tuple[int, ...]  # By their ranks in the original job, as everywhere here.
    shrinks: tuple[int, ...]


class Failure(NamedTuple):
    """An error from a call or from the start."""

    time: float
    rank: int
    type: str
    blamed: frozenset[int]
    described: frozenset[int]  # The blamed ranks whose host and pid the message has right.
    message: str


def numbers(text):
    return tuple(map(int, text.split()))


@dataclass
class Rank:
    number: int
    host: int
    process: object
    members: tuple[int, ...] | None  # Unknown between "shrunk" and "joined".
    state: str = "launched"  # The last event that says what it is doing.
    confirmed: int = 0
    is_stopped: bool = False
    is_ending: bool = False
    unread: bytes = b""

    @property
    def is_running(self):
        return not self.is_stopped and not self.is_ending

    @property
    def is_outside(self):
        return self.state in ("refused", "unstarted")

    def send(self, command):
        with contextlib.suppress(BrokenPipeError):  # The end of its output shows the crash.
            os.write(self.process.stdin.fileno(), f"{command}\n".encode())


class Job:
    def __init__(self, seed, rng, cluster, settings):
        self.cluster = cluster
        self.hang_timeout = 20 * settings.timeout + 10
        self.directory = SCRATCH / f"job{seed}"
        self.store = self.directory / "store"
        self.store.mkdir(parents=True)
        self.groups = []
        self.failures = []
        self.shrinks = []  # The seconds that each took.
        self.stalls = []  # The rank and the seconds.
        self.pings = 0
        self.has_killed_before_joining = False
        self.log = []
        self.begun = time.monotonic()

        size = rng.randint(3, 6)
        layout = [0, 1, *(rng.randrange(cluster.SIZE) for _ in range(size - 2))]
        rng.shuffle(layout)
        transport = rng.choice(settings.transports)
        store = rng.choice([f"file://{self.store}", f"tcp://{cluster.address(layout[0])}:29500"])
        variables = {
            "CHAOS_SEED": str(seed),
            "WORLD_SIZE": str(size),
            "TMPDIR": str(self.directory),
            "GLOO_ROCM_STORE": store,
            "GLOO_ROCM_TRANSPORT": transport,
            "GLOO_ROCM_TIMEOUT": f"{round(settings.timeout * 1000)}ms",
        }
        if transport == "tls":
            variables["GLOO_ROCM_SECRET"] = f"the secret of job {seed}"

        self.ranks = []
        self.selector = selectors.DefaultSelector()
        for number, host in enumerate(layout):
            process = cluster.hosts[host].start(settings.program, variables | {"RANK": str(number)})
            self.ranks.append(Rank(number, host, process, tuple(range(size))))
            self.selector.register(process.stdout, selectors.EVENT_READ, self.ranks[-1])
        pids = [rank.process.pid for rank in self.ranks]
        self.note(f"{transport}, {store}, hosts {layout}, pids {pids}")

    def close(self):
        for rank in self.ranks:
            with rank.process:
                rank.process.kill()
        self.selector.close()

    def note(self, text, moment=None):
        self.log.append(((moment or time.monotonic()) - self.begun, text))

    def running(self):
        return [rank for rank in self.ranks if rank.is_running]

    def members(self):
        return [rank for rank in self.running() if not rank.is_outside]

    def signal(self, rank, number):
        rank.is_stopped = number == signal.SIGSTOP
        rank.is_ending = number == signal.SIGKILL
        rank.process.send_signal(number)
        if rank.is_ending and rank.state == "ready":
            self.has_killed_before_joining = True
        self.note(f"{number.name} to {rank.number}")

    def wait_until(self, condition, what):
        deadline = time.monotonic() + self.hang_timeout
        self.read_events(0)
        while not condition():
            if time.monotonic() > deadline:
                raise Violation(f"hang: no {what} within {self.hang_timeout:.0f} s")
            self.read_events(1)

    def settle(self):
        """Waits until each running rank is without a group, or in one that has just worked."""
        self.pings += 1
        for rank in self.running():
            rank.send(f"ping {self.pings}")
        self.wait_until(
            lambda: all(rank.confirmed == self.pings for rank in self.members()), "recovery"
        )

    def dismiss(self, ranks):
        for rank in ranks:
            rank.is_ending = True
            rank.process.stdin.close()
            self.note(f"{rank.number} is to leave")
        self.wait_until(lambda: all(rank.state == "gone" for rank in ranks), "exit")
        for rank in ranks:
            if status := rank.process.wait():
                raise Violation(f"crash: rank {rank.number} left with status {status}")

    def read_events(self, timeout):
        events = []
        while ready := self.selector.select(timeout):
            timeout = 0
            for key, _ in ready:
                rank = key.data
                data = os.read(key.fd, 1 << 16)
                if not data:
                    self.selector.unregister(key.fileobj)
                    data = f"{time.monotonic()}\tgone\n".encode()
                *lines, rank.unread = (rank.unread + data).split(b"\n")
                for line in lines:
                    moment, *fields = line.decode().split("\t")
                    events.append((float(moment), rank, fields))
        for moment, rank, fields in sorted(events, key=lambda event: event[0]):
            self.note(f"  {rank.number}: {' | '.join(fields)}", moment)
            self.on_event(moment, rank, *fields)

    def on_event(self, moment, rank, event, *details):
        if event == "wrong":
            raise Violation(f"wrong result on rank {rank.number}: {details[0]}")
        if event == "gone" and not rank.is_ending:
            raise Violation(f"crash: rank {rank.number} ended with status {rank.process.wait()}")
        if event == "stalled":
            self.stalls.append((rank.number, float(details[0])))
        elif event == "confirmed":
            rank.confirmed = int(details[0])
        else:
            rank.state = event
            rank.confirmed = 0

        if event in ("failed", "unstarted"):
            self.failures.append(self.read_failure(moment, rank, *details))
        elif event == "shrunk":
            rank.members = None
            self.shrinks.append(float(details[0]))
        elif event == "joined":
            self.join(rank, int(details[0]), Group(*map(numbers, details[1:])))

    def read_failure(self, moment, rank, error_type, culprits, message):
        by_label = {
            f"{self.cluster.hosts[each.host].name}, pid {each.process.pid}": each.number
            for each in self.ranks
        }
        named = {
            int(number): by_label.get(label)
            for number, label in re.findall(r"rank (\d+) \((\w+, pid \d+)\)", message)
        }
        known = dict(enumerate(rank.members)) if rank.members else named
        blamed = {number: known[number] for number in numbers(culprits) if number in known}
        described = {first for number, first in blamed.items() if named.get(number) == first}
        return Failure(
            moment,
            rank.number,
            error_type,
            frozenset(blamed.values()),
            frozenset(described),
            message,
        )

    def join(self, rank, position, group):
        """Of any two groups, one must have come of the other by shrinking."""
        if group.members[position] != rank.number or sorted(group.members) != list(group.members):
            raise Violation(f"wrong result: {rank.number} is rank {position} of {group.members}")
        if group not in self.groups:
            for other in self.groups:
                ours, theirs = (dict(zip(*each, strict=True)) for each in (group, other))
                older, newer = sorted(
                    (ours, theirs), key=lambda each: (-len(each), [*each.values()])
                )
                if any(member not in older or newer[member] <= older[member] for member in newer):
                    raise Violation(f"two groups: {other.members} and {group.members}")
            self.groups.append(group)
        rank.members = group.members
