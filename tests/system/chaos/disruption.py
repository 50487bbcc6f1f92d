"""One fault, perhaps a second while the ranks deal with it, and a judgement of what they did."""

import time

from episode import PARTITIONS, Episode

ERROR_TYPES = {
    "kill": ["PeerError"],
    "stop": ["TimeoutError"],
    "drop": ["TimeoutError"],
    "reject": ["PeerError", "TimeoutError"],
    "reset": ["PeerError", "TimeoutError"],
}
UNLINKED = "cannot be reached from"

# A shrink asks a silent rank for at least 2.8 s. TCP sends its last SYN in that time after 2.2 s.
SILENCE_SECONDS = 2.8
TOLERATED_SECONDS = 2.2


class Disruption(Episode):
    def __init__(self, job, rng, settings, is_at_start):
        super().__init__(job, rng, settings)
        self.is_at_start = is_at_start
        self.first_member = job.members()[0].members[0]
        self.is_repaired_early = False
        self.is_tolerable = False

    def run(self):
        job, rng = self.job, self.rng
        for rank in job.members():
            rank.send("go" if self.is_at_start else "hurry")
        time.sleep(rng.uniform(0, 0.015 if self.is_at_start else 0.04))
        first = self.inject(self.draw_kind(), job.members())

        draw = rng.random()
        if not self.is_at_start and draw < 0.25 and len(job.members()) > 2:
            job.wait_until(lambda: job.failures, "error")
            # A shrink takes milliseconds after a death, and far longer if a rank is silent.
            time.sleep(
                rng.random() ** 2 * (0.002 if first.kind == "kill" else SILENCE_SECONDS + 0.2)
            )
            kinds = ["kill", "stop"] + ([] if first.kind in PARTITIONS else list(PARTITIONS))
            self.inject(rng.choice(kinds), job.members() or job.running())
        elif first.kind != "kill" and draw > 0.75:
            time.sleep(rng.uniform(0, job.timeout + SILENCE_SECONDS + 1))
            self.repair_early(first)
        job.settle()
        self.judge()
        self.recover()
        self.dismiss_outsiders()

    def repair_early(self, fault):
        """No shrink begins before the first error, so a silence counts from there."""
        self.is_repaired_early = True
        self.repair(may_kill=False)
        now = time.monotonic()
        self.job.read_events(0)
        silence = now - min((failure.time for failure in self.job.failures), default=now)
        is_brief = silence < TOLERATED_SECONDS - 0.2
        self.is_tolerable = fault.kind in ("stop", "drop") and is_brief and not self.is_at_start
        if self.is_tolerable and self.job.failures:
            self.remarks.add("silences that failed a call, but were too short to lose a rank")

    def phase_of(self, victims):
        states = {rank.state for rank in self.job.ranks if rank.number in self.group() | victims}
        if self.is_at_start and states & {"ready", "unstarted"}:
            return "start-up"
        if self.faults:
            return "in a shrink" if states & {"failed", "shrunk"} else "after a shrink"
        return "calls"

    def judge(self):
        failures = self.failures()
        last = self.faults[-1]
        is_alone = len(self.faults) == 1 and not self.is_at_start and not self.is_repaired_early
        if is_alone:
            self.check_diagnosis(last, failures)
        elif not self.victims(*PARTITIONS) and not self.is_repaired_early:
            self.expect_only_victims_blamed(failures)
        if (expected := self.expected_group(is_alone)) is not None:
            self.expect_group(self.group(), expected)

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
                    self.complain_of_blame(failure)
                elif not failure.described:
                    self.complain("no host and pid", failure)

    def expected_group(self, is_alone):
        """None where the order of events decides."""
        if self.is_tolerable:
            return self.before
        if self.is_at_start or self.is_repaired_early:
            return None
        alive = self.before - self.victims("kill")
        running = alive - self.victims("stop")
        if all(fault.kind == "kill" for fault in self.faults):
            return alive
        for side in (running & self.victims(*PARTITIONS), running - self.victims(*PARTITIONS)):
            lead = 2 * len(side) - len(self.before)
            if lead > 0 or (lead == 0 and is_alone and self.first_member in side):
                return side
        return set() if is_alone else None
