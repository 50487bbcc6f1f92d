"""A group grows, perhaps with a fault on the way, and a judgement of what the ranks did."""

import time

from episode import PARTITIONS, Episode

# Whom the fault strikes, with their weights.
TARGETS = {"nobody": 1, "newcomer": 3, "member": 4}


class Growth(Episode):
    def run(self):
        job, rng = self.job, self.rng
        members = job.members()
        count = rng.randint(1, 2)
        (target,) = rng.choices([*TARGETS], [*TARGETS.values()])
        newcomers = job.launch_newcomers(count + (target == "newcomer"))
        job.choose_store(rng)

        # The side that comes second starts the attempt, which takes some tens of milliseconds.
        steps = [lambda: job.start_growing(count), lambda: job.start_joining(newcomers[:count])]
        for step in rng.sample(steps, 2):
            step()
        time.sleep(rng.random() ** 2 * 0.15)
        if target == "newcomer":
            self.inject(rng.choice(["kill", "stop"]), newcomers[:count])
            job.start_joining(newcomers[count:])
        elif target == "member":
            self.inject(self.draw_kind(), members)
        job.settle()
        self.judge_growth(count, target)
        self.recover()
        self.take_in_the_rest()
        self.dismiss_outsiders()

    def phase_of(self, victims):
        is_growing = any(rank.state == "growing" for rank in self.job.ranks)
        who = "member" if victims & self.before else "newcomer"
        return f"{who} {'in' if is_growing else 'after'} a grow"

    def judge_growth(self, count, target):
        failures, group = self.failures(), self.group()
        if target != "member":
            # If a newcomer fails too late to be replaced, the members shrink the larger group. The
            # other newcomers are then members too, or go on waiting.
            self.expect_growth(self.before, range(count) if failures else [count])
            if lost := [rank.number for rank in self.job.running() if rank.state == "refused"]:
                self.wrong_groups.append(f"healthy ranks are left out: {lost}")
        elif (survivors := self.expected_survivors(count)) is not None:
            self.expect_group(group & self.before, survivors)
        if not self.victims(*PARTITIONS):
            self.expect_only_victims_blamed(failures)
        for fault in self.faults:
            fault.seconds_to_shrink = list(self.job.shrinks)
        outcome = "no" if not group else "a larger" if group - self.before else "no larger"
        self.remarks.add(f"grows that left {outcome} group")

    def expect_growth(self, members, counts):
        group = self.group()
        self.expect_group(group & members, members)
        if len(group - members) not in counts:
            self.wrong_groups.append(f"wrong number of newcomers: {sorted(group - members)}")

    def expected_survivors(self, count):
        """The members must have a majority with or without the newcomers. None if they lack it."""
        running = self.before - self.victims("kill", "stop")
        if self.victims("kill"):
            return running
        sides = running & self.victims(*PARTITIONS), running - self.victims(*PARTITIONS)
        voters = len(self.before) + (count if self.victims(*PARTITIONS) else 0)
        return next((side for side in sides if 2 * len(side) > voters), None)

    def take_in_the_rest(self):
        """Newcomers that are still waiting have lost nothing by what they have been through."""
        job, members = self.job, self.group()
        if not members:
            return
        job.choose_store(self.rng)
        attempts = {rank.number: rank.attempts for rank in job.waiting()}
        job.wait_until(
            lambda: all(rank.attempts > attempts[rank.number] for rank in job.waiting()), "new join"
        )
        if count := len(job.waiting()):
            failures = len(job.failures)
            job.start_growing(count)
            job.settle()
            self.expect_growth(members, [count])
            self.expect_no_errors(job.failures[failures:], members)
            self.remarks.add("grows with the newcomers that an earlier grow had left")
