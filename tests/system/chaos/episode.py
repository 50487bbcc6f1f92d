"""What all episodes of a job share: faults, their repair, and complaints about the ranks."""

import signal
import time
from dataclasses import dataclass, field

PARTITIONS = {"drop": "drop", "reject": "reject", "reset": "reject with tcp reset"}
KINDS = {"kill": 6, "stop": 4, "drop": 3, "reject": 1, "reset": 1}  # With their weights.

# A rank has 400 ms to answer a diagnosis, for which it and the asking rank each need a core twice.
# Once a diagnosis has named the rank, it has 500 ms to enter the shrink.
STARVED_FOR_BLAME = 0.2
STARVED_FOR_EXCLUSION = 0.5


@dataclass
class Fault:
    kind: str
    phase: str
    is_under_loss: bool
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
        self.wrong_groups = []  # Complaints that a short lack of a processor does not excuse.
        self.before = self.group()
        self.remarks = set()  # What is counted, though it is not wrong.

    def phase_of(self, victims):
        """What the ranks turn out to have been doing at a fault, whatever was aimed at."""
        raise NotImplementedError

    def recover(self):
        """The ranks that were left out resume, and must neither form a group nor harm the group."""
        job = self.job
        group, failures = self.group(), len(job.failures)
        self.repair(may_kill=True)
        job.settle()
        for rank in job.running():
            if rank.state == "refused":
                rank.state = "shrinking"
                rank.send("go")
        job.settle()
        self.expect_no_errors(job.failures[failures:], group)

    def dismiss_outsiders(self):
        job = self.job
        group, failures = self.group(), len(job.failures)
        job.dismiss([rank for rank in job.running() if rank.is_outside])
        job.settle()
        self.expect_no_errors(job.failures[failures:], group)

    def group(self):
        return {rank.number for rank in self.job.members()}

    def failures(self):
        return [each for each in self.job.failures if self.job.ranks[each.rank].is_running]

    def draw_kind(self):
        kinds = self.settings.kinds
        return self.rng.choices(kinds, [KINDS[kind] for kind in kinds])[0]

    def inject(self, kind, targets):
        job = self.job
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

        job.read_events(0)
        self.faults.append(Fault(kind, self.phase_of(ranks), job.is_lossy, moment, ranks))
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

    def expect_group(self, group, expected):
        if group != expected:
            self.wrong_groups.append(f"wrong group: {sorted(group)}, not {sorted(expected)}")

    def expect_only_victims_blamed(self, failures):
        for failure in failures:
            if not failure.blamed <= self.victims("kill", "stop"):
                self.complain_of_blame(failure)

    def complain_of_blame(self, failure):
        """A diagnosis does not wait for TCP to repeat a lost SYN."""
        if self.job.is_lossy and failure.type == "TimeoutError":
            self.remarks.add("diagnoses that named a healthy rank under packet loss")
        else:
            self.complain("a survivor is blamed", failure)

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
        """The longest that a rank, unless stopped, has lacked a processor within one second."""
        stalls = [each for each in self.job.stalls if each[0] not in self.victims("stop")]
        sums = (
            sum(
                seconds
                for other, moment, seconds in stalls
                if other == rank and 0 <= end - moment < 1
            )
            for rank, end, _ in stalls
        )
        return max(sums, default=0)

    def is_excused(self):
        return self.starvation() >= (
            STARVED_FOR_EXCLUSION if self.wrong_groups else STARVED_FOR_BLAME
        )
