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
from lineage import Lineage

LOSS_PERCENT = 2

# TCP repeats a lost SYN after 1 and 3 s, and a new link has half the timeout.
LOSS_TIMEOUT_FACTOR = 8


class Violation(Exception):
    """A hang, a crash, a wrong result or a second group. No load on the machine excuses it."""


class Failure(NamedTuple):
    """An error from a call or from the start."""

    time: float
    rank: int
    type: str
    blamed: frozenset[int]  # By the numbers of their processes, as everywhere here.
    described: frozenset[int]  # The blamed ranks whose host and pid the message has right.
    message: str


def numbers(text):
    return tuple(map(int, text.split()))


@dataclass
class Rank:
    number: int
    host: int
    process: object
    members: tuple[int, ...] | None  # Unknown between getting a new group and "joined".
    state: str = "launched"  # The last event that says what it is doing.
    confirmed: int = 0
    attempts: int = 0  # To join.
    grows: int = 0  # That it has begun.
    is_stopped: bool = False
    is_ending: bool = False
    unread: bytes = b""

    @property
    def is_running(self):
        return not self.is_stopped and not self.is_ending

    @property
    def is_waiting(self):
        """Whether it is a newcomer that no group has taken in."""
        return self.members == ()

    @property
    def is_outside(self):
        return self.is_waiting or self.state in ("refused", "unstarted")

    def send(self, command):
        with contextlib.suppress(BrokenPipeError):  # The end of its output shows the crash.
            os.write(self.process.stdin.fileno(), f"{command}\n".encode())


class Job:
    def __init__(self, seed, rng, cluster, settings):
        self.cluster = cluster
        self.program = settings.program
        self.rng = rng
        self.directory = SCRATCH / f"job{seed}"
        self.store = self.directory / "store"
        self.store.mkdir(parents=True)
        self.failures = []
        self.shrinks = []  # The seconds that each took.
        self.stalls = []  # The rank, the time and the seconds.
        self.pings = 0
        self.has_killed_in_store = False
        self.log = []
        self.begun = time.monotonic()

        size = rng.randint(3, 6)
        layout = [0, 1, *(rng.randrange(cluster.SIZE) for _ in range(size - 2))]
        rng.shuffle(layout)
        transport = rng.choice(settings.transports)
        self.store_url = rng.choice([f"file://{self.store}", self.served_by(layout[0])])
        self.memory = rng.choice(settings.memories)
        self.is_lossy = settings.lossy > 0 and seed % settings.lossy == 0
        self.timeout = settings.timeout * (LOSS_TIMEOUT_FACTOR if self.is_lossy else 1)
        self.hang_timeout = 20 * self.timeout + 30
        self.lineage = Lineage(range(size))
        self.variables = {
            "CHAOS_SEED": str(seed),
            "CHAOS_MEMORY": self.memory,
            "CHAOS_GROW_MS": str(round(5000 * self.timeout)),
            "WORLD_SIZE": str(size),
            "TMPDIR": str(self.directory),
            "GLOO_ROCM_STORE": self.store_url,
            "GLOO_ROCM_TRANSPORT": transport,
            "GLOO_ROCM_TIMEOUT": f"{round(self.timeout * 1000)}ms",
            "GLOO_ROCM_GPU_IPC": "0",  # The fake runtime's memory belongs to one process.
            "FI_OFI_RXM_MSG_RX_SIZE": "128",  # Or libfabric takes most of a timeout to start.
        }
        if transport == "tls":
            self.variables["GLOO_ROCM_SECRET"] = f"the secret of job {seed}"
        loss = LOSS_PERCENT if self.is_lossy else 0
        cluster.lose_packets(loss)
        self.note(f"{transport}, {self.store_url}, {self.memory} memory, {loss}% loss")

        self.ranks = []
        self.selector = selectors.DefaultSelector()
        for host in layout:
            self.launch(host, members=tuple(range(size)))

    def served_by(self, host):
        return f"tcp://{self.cluster.address(host)}:29500"

    def launch(self, host, members):
        number = len(self.ranks)
        variables = self.variables | {"RANK": str(number)}
        process = self.cluster.hosts[host].start(self.program, variables)
        self.ranks.append(Rank(number, host, process, members))
        self.selector.register(process.stdout, selectors.EVENT_READ, self.ranks[-1])
        self.note(f"{number} is pid {process.pid} on host {host}")
        return self.ranks[-1]

    def launch_newcomers(self, count):
        ranks = [self.launch(self.rng.randrange(self.cluster.SIZE), ()) for _ in range(count)]
        self.wait_until(lambda: all(rank.state == "ready" for rank in ranks), "launch")
        return ranks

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

    def waiting(self):
        return [rank for rank in self.running() if rank.is_waiting]

    def choose_store(self, rng):
        """For the next grow. The host that has served the built-in store may have no member."""
        if self.store_url.startswith("tcp:"):
            self.store_url = self.served_by(rng.choice(self.members()).host)
        for rank in self.running():
            rank.send(f"store {self.store_url}")

    def start_growing(self, count):
        grows = [(rank, rank.grows) for rank in self.members()]
        failures = len(self.failures)
        self.note(f"the group is to grow by {count} in {self.store_url}")
        for rank in self.members():
            rank.send(f"grow {count}")
        self.wait_until(
            lambda: all(rank.grows > old for rank, old in grows) or self.failures[failures:], "grow"
        )

    def start_joining(self, newcomers):
        for rank in newcomers:
            rank.send("go")
        self.wait_until(lambda: all(rank.attempts for rank in newcomers), "join")

    def signal(self, rank, number):
        rank.is_stopped = number == signal.SIGSTOP
        rank.is_ending = number == signal.SIGKILL
        rank.process.send_signal(number)
        if rank.is_ending and rank.state in ("ready", "growing"):
            self.has_killed_in_store = True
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
                    if not fields:  # The fake runtime's complaints.
                        raise Violation(f"rank {rank.number} says: {data.decode()}")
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
            self.stalls.append((rank.number, moment, float(details[0])))
        elif event == "confirmed":
            rank.confirmed = int(details[0])
        else:
            rank.state = event
            rank.confirmed = 0

        if event in ("failed", "unstarted"):
            self.failures.append(self.trace_back(self.read_failure(moment, rank, *details)))
        elif event == "shrunk":
            self.shrinks.append(float(details[0]))
        elif event == "joining":
            rank.attempts += 1
        elif event == "growing":
            rank.grows += 1
        elif event == "joined":
            self.join(rank, int(details[0]), numbers(details[1]), map(float, details[2].split()))
        if event in ("shrunk", "grown", "admitted"):
            rank.members = None

    def trace_back(self, failure):
        """A message fails alone, and the other ranks hear only that its rank is shrinking."""
        if "the communicator is being shrunk" in failure.message:
            for cause in reversed(self.failures):
                if {cause.rank} == failure.blamed and cause.message.startswith(("send", "recv")):
                    return cause._replace(time=failure.time, rank=failure.rank)
        return failure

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

    def join(self, rank, position, members, entry_times):
        if members[position] != rank.number:
            raise Violation(f"wrong result: {rank.number} is rank {position} of {members}")
        if problem := self.lineage.add(dict(zip(members, entry_times, strict=True))):
            raise Violation(problem)
        rank.members = members
