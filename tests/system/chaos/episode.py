"""One fault, perhaps a second while the ranks deal with it, and a judgement of what they did."""

import signal
import time
from collections import Counter
from dataclasses import dataclass, field

PARTITIONS = {"drop": "drop", "reject": "reject", "reset": "reject with tcp reset"}
KINDS = {"kill": 6, "stop": 4, "drop": 3, "reject": 1, "reset": 1}  # With their weights.
ERROR_TYPES = {
    "kill": ["PeerError"],
    "stop": ["TimeoutError"],
    "drop": ["TimeoutError"],
    "reject": ["PeerError", "TimeoutError"],
    "reset": ["PeerError", "TimeoutError"],
}
UNLINKED = "cannot be reached from"

# A rank has 400 ms to answer a query, for which it and the asking rank each need a core twice.
STARVED_SECONDS = 0.2


@dataclass
class Fault:
    kind: str
    phase: str
    time: float
    ranks: set[int]  # The victim, or one side of the partition.
    seconds_to_error: list[float] = field(default_factory=list)
    seconds_to_shrink: list[float] = field(default_factory=list)


class Episode:
    def __init__(self, job, rng, settings):
        self.job = job
        self.rng = rng
        self.settings = settings
        self.faults = []
        self.complaints = []
        self.before = {rank.number for rank in job.members()}
        self.is_at_start = False
        self.is_repaired_early = False
        self.remarks = set()  # What is counted, though it is not wrong.

    def run(self, is_at_start):
        job, rng = self.job, self.rng
        self.is_at_start = is_at_start
        for rank in job.members():
            rank.send("go" if is_at_start else "hurry")
        time.sleep(rng.uniform(0, 0.015 if is_at_start else 0.04))
        kinds = self.settings.kinds
        first = self.inject(rng.choices(kinds, [KINDS[kind] for kind in kinds])[0])

        draw = rng.random()
        if not is_at_start and draw < 0.25 and len(job.members()) > 2:
            job.wait_until(lambda: job.failures, "error")
            # A shrink takes milliseconds after a death, and far longer if a rank is silent.
            time.sleep(rng.random() ** 2 * (0.002 if first.kind == "kill" else 0.5))
            kinds = ["kill", "stop"] + ([] if first.kind in PARTITIONS else list(PARTITIONS))
            self.inject(rng.choice(kinds))
        elif first.kind != "kill" and draw > 0.85:
            time.sleep(rng.uniform(0, self.settings.timeout + 1))
            self.is_repaired_early = True
            self.repair(may_kill=False)
        job.settle()
        self.judge()

        # The ranks that were left out resume, and must neither form a group nor harm the survivors'
        # group.
        group, failures = self.group(), len(job.failures)
        self.repair(may_kill=True)
        job.settle()
        for rank in job.running():
            if rank.state == "refused":
                rank.state = "shrinking"
                rank.send("go")
        job.settle()
        job.dismiss([rank for rank in job.running() if rank.is_outside])
        job.settle()
        if group:
            self.expect_no_errors(job.failures[failures:], group)

    def group(self):
        return {rank.number for rank in self.job.members()}

    def inject(self, kind):
        job = self.job
        targets = job.members() or job.running()
        hosts = sorted({rank.host for rank in targets})
        if kind in PARTITIONS and len(hosts) == 1:
            kind = "kill"
        moment = time.monotonic()
        if kind in PARTITIONS:
            side = self.rng.sample(hosts, self.rng.randint(1, len(hosts) // 2))
            ranks = {rank.number for rank in job.ranks if rank.host in side}
            job.cluster.cut(side, PARTITIONS[kind])
            job.note(f"{kind} between {sorted(ranks)} and the rest")
        else:
            victim = self.rng.choice(targets)
            ranks = {victim.number}
            job.signal(victim, signal.SIGKILL if kind == "kill" else signal.SIGSTOP)

        # The phase is what the ranks turn out to have been doing, whatever was aimed at.
        job.read_events(0)
        states = {rank.state for rank in targets}
        if self.is_at_start and states & {"ready", "unstarted"}:
            phase = "start-up"
        elif self.faults:
            phase = "in a shrink" if states & {"failed", "shrunk"} else "after a shrink"
        else:
            phase = "calls"
        self.faults.append(Fault(kind, phase, moment, ranks))
        return self.faults[-1]

    def repair(self, may_kill):
        if any(fault.kind in PARTITIONS for fault in self.faults):
            self.job.cluster.heal()
            self.job.note("healed")
        for rank in self.job.ranks:
            if rank.is_stopped:
                is_killed = may_kill and self.rng.random() < 0.3
                self.job.signal(rank, signal.SIGKILL if is_killed else signal.SIGCONT)

    def victims(self, *kinds):
        return {rank for fault in self.faults if fault.kind in kinds for rank in fault.ranks}

    def judge(self):
        failures = [each for each in self.job.failures if self.job.ranks[each.rank].is_running]
        last = self.faults[-1]
        is_alone = len(self.faults) == 1 and not self.is_at_start and not self.is_repaired_early
        if is_alone:
            self.check_diagnosis(last, failures)
        elif not self.victims(*PARTITIONS) and not self.is_repaired_early:
            for failure in failures:
                if not failure.blamed <= self.victims("kill", "stop"):
                    self.complain("a survivor is blamed", failure)

        expected = self.expected_group(is_alone)
        if expected is not None and self.group() != expected:
            self.complaints.append(f"wrong group: {sorted(self.group())}, not {sorted(expected)}")

        if self.is_repaired_early:
            last.phase = "mended early"
        elif len(self.faults) == 1:
            firsts = {failure.rank: failure.time for failure in reversed(failures)}
            last.seconds_to_error = [moment - last.time for moment in firsts.values()]
        last.seconds_to_shrink = list(self.job.shrinks)
        self.remarks.add(f"episodes that left {'a' if self.group() else 'no'} group")

    def check_diagnosis(self, fault, failures):
        is_silent = fault.kind in ("stop", "drop")
        for rank in self.before - self.victims("kill", "stop"):
            errors = [failure for failure in failures if failure.rank == rank]
            if len(errors) != 1:
                self.complaints.append(f"not one error: rank {rank} had {len(errors)}")
            # Across a partition, the diagnosis finds only the ranks that some rank waits for.
            unreachable = self.before - fault.ranks if rank in fault.ranks else fault.ranks
            for failure in errors[:1]:
                if failure.type == "PeerError" and is_silent and UNLINKED in failure.message:
                    self.remarks.add("silences that were a PeerError, from making a new link")
                elif failure.type not in ERROR_TYPES[fault.kind]:
                    self.complain("wrong type of error", failure)
                if not failure.blamed:
                    self.complain("nobody is blamed", failure)
                elif not failure.blamed <= unreachable:
                    self.complain("a survivor is blamed", failure)
                elif not failure.described:
                    self.complain("no host and pid", failure)

    def expected_group(self, is_alone):
        """None where the order of events decides."""
        if self.is_at_start or self.is_repaired_early:
            return None
        alive = self.before - self.victims("kill")
        running = alive - self.victims("stop")
        if all(fault.kind == "kill" for fault in self.faults):
            return alive
        for side in (running & self.victims(*PARTITIONS), running - self.victims(*PARTITIONS)):
            lead = 2 * len(side) - len(self.before)
            if lead > 0 or (lead == 0 and is_alone and min(self.before) in side):
                return side
        return set() if is_alone else None

    def expect_no_errors(self, failures, group):
        for failure in failures:
            if failure.rank in group:
                self.complain("an error without a fault", failure)

    def complain(self, what, failure):
        blamed = sorted(failure.blamed)
        self.complaints.append(
            f"{what}: on {failure.rank}, {failure.type} for {blamed}: {failure.message}"
        )

    def starvation(self):
        """The most seconds that one rank, which was not stopped, has lacked a processor."""
        seconds = Counter()
        for rank, stall in self.job.stalls:
            if rank not in self.victims("stop"):
                seconds[rank] += stall
        return max(seconds.values(), default=0)
