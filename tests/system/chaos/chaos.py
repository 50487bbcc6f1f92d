"""Kills, stops and partitions the ranks of many small jobs that shrink and grow, and checks them.

A job's seed fixes its layout, its calls and its plan of faults, but not which packets are lost
or how threads interleave.

The run fails on a hang, a crash, a wrong result, a second group or a file that remains. It also
fails on a wrong diagnosis or wrong survivors, unless a rank is seen to have lacked a processor
just then: those cases are shown and counted apart. Times are only reported.
"""

import argparse
import itertools
import math
import operator
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import Cluster, enter_sandbox, run
from disruption import Disruption
from episode import KINDS, Episode
from growth import Growth
from job import Job, Violation

SKIPPED = 77
TRANSPORTS = ["auto", "tcp", "tls", "uv", "fabric"]
MEMORIES = ["host", "device"]

# A job grows only while it is small, and has not had many processes.
LARGEST_TO_GROW = 5
MOST_PROCESSES = 9


class Chaos:
    def __init__(self, settings):
        self.settings = settings
        self.seeds = itertools.count(settings.seed)
        self.lock = threading.Lock()
        self.faults = []
        self.counts = Counter()

    def work(self, cluster):
        while len(self.faults) < self.settings.faults:
            seed = next(self.seeds)
            job = Job(seed, random.Random(seed), cluster, self.settings)
            self.count("jobs")
            self.count(f"jobs with {job.memory} memory")
            if job.is_lossy:
                self.count("jobs with packet loss")
            try:
                self.run_job(job, seed)
            except Violation as violation:
                self.show("failures", seed, job, [str(violation)])
                cluster.heal()
            finally:
                job.close()

    def run_job(self, job, seed):
        job.wait_until(lambda: all(rank.state == "ready" for rank in job.ranks), "launch")
        has_fault_at_start = random.Random(f"{seed} start").random() < 0.3
        for number in itertools.count():
            rng = random.Random(f"{seed} {number}")
            episode = Episode(job, rng, self.settings)
            is_last = len(job.members()) < 2 or len(self.faults) >= self.settings.faults
            if number == 0 and not has_fault_at_start:
                for rank in job.ranks:
                    rank.send("go")
                job.settle()
                episode.expect_no_errors(job.failures, episode.before)
            elif number > 0 and is_last:
                job.dismiss(job.running())
                episode.expect_no_errors(job.failures, episode.before)
            else:
                may_grow = len(job.members()) <= LARGEST_TO_GROW and len(job.ranks) < MOST_PROCESSES
                if number > 0 and may_grow and rng.random() < self.settings.growing:
                    episode = Growth(job, rng, self.settings)
                else:
                    episode = Disruption(job, rng, self.settings, is_at_start=number == 0)
                try:
                    episode.run()
                finally:
                    self.faults += episode.faults
            self.review(seed, job, episode)
            if not job.running():
                break

        # A rank that is killed in a start or a grow cannot take its key out of the store.
        left = [path for path in job.directory.rglob("*") if path != job.store]
        if left and job.has_killed_in_store:
            self.count("stores with the key of a rank killed at start-up or in a grow")
            left = [path for path in left if job.store not in path.parents]
        if left:
            raise Violation(f"files remain: {', '.join(map(str, left))}")

    def review(self, seed, job, episode):
        for remark in episode.remarks:
            self.count(remark)
        complaints = episode.wrong_groups + episode.complaints
        if complaints and episode.is_excused():
            stall = f"a rank lacked a processor for {episode.starvation():.2f} s"
            self.show("misjudged while starved", seed, job, [stall, *complaints])
        elif complaints:
            self.show("failures", seed, job, complaints)
        for record in (job.failures, job.shrinks, job.stalls):
            record.clear()

    def count(self, what):
        with self.lock:
            self.counts[what] += 1

    def show(self, category, seed, job, complaints):
        self.count(category)
        lines = [f"Job {seed}, among the {category}:", *complaints]
        lines += [f"{moment:9.4f} {text}" for moment, text in sorted(job.log)]
        with self.lock:
            print("\n  ".join(lines), end="\n\n", flush=True)

    def print_table(self):
        print("Times are in ms, over all ranks: median / 99th percentile / worst.\n")
        row = "| {:4} | {:6} | {:21} | {:>5} | {:>21} | {:>21} |".format
        print(row("Loss", "Fault", "When", "Count", "To the error", "shrink()"))
        print(row(*("-" * width for width in (4, 6, 21, 5, 21, 21))))
        kinds = operator.attrgetter("is_under_loss", "kind", "phase")
        for (is_lossy, kind, phase), alike in itertools.groupby(
            sorted(self.faults, key=kinds), kinds
        ):
            faults = list(alike)
            errors = [seconds for fault in faults for seconds in fault.seconds_to_error]
            shrinks = [seconds for fault in faults for seconds in fault.seconds_to_shrink]
            loss = "yes" if is_lossy else "no"
            print(row(loss, kind, phase, len(faults), spread(errors), spread(shrinks)))
        print(f"\nfaults: {len(self.faults)}")
        for what in sorted({*self.counts, "failures", "misjudged while starved"}):
            print(f"{what}: {self.counts[what]}")


def spread(seconds):
    ordered = sorted(seconds)
    places = [math.ceil(share * len(ordered)) - 1 for share in (0.5, 0.99, 1)] if ordered else []
    return " / ".join(f"{ordered[place] * 1000:.0f}" for place in places)


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program", type=Path, help="chaos_rank, from the build directory")
    parser.add_argument("--faults", type=int, default=1000, help="at least this many (1000)")
    parser.add_argument("--seed", type=int, default=1, help="of the first job; the rest count up")
    parser.add_argument("--parallel", type=int, default=8, help="jobs at a time (8)")
    parser.add_argument("--timeout", type=float, default=1, help="of the ranks, in seconds (1)")
    parser.add_argument(
        "--kinds", nargs="+", choices=KINDS, default=[*KINDS], help="of first faults"
    )
    parser.add_argument("--transports", nargs="+", choices=TRANSPORTS, default=TRANSPORTS)
    parser.add_argument("--memories", nargs="+", choices=MEMORIES, default=MEMORIES)
    parser.add_argument(
        "--lossy", type=int, default=5, help="one in this many jobs loses packets, or 0 (5)"
    )
    parser.add_argument(
        "--growing", type=float, default=0.5, help="the chance that a small job grows next (0.5)"
    )
    settings = parser.parse_args()
    if min(settings.faults, settings.parallel, settings.timeout) <= 0:
        parser.error("--faults, --parallel and --timeout must be positive")
    if not settings.program.is_file():
        parser.error(f"there is no {settings.program}")
    settings.program = settings.program.resolve()
    return settings


def main():
    settings = parse_arguments()
    if obstacle := enter_sandbox():
        print(f"Skipped: {obstacle}")
        return SKIPPED
    run("mount -t tmpfs tmpfs /dev/shm")

    begun = time.monotonic()
    chaos = Chaos(settings)
    with ThreadPoolExecutor(settings.parallel) as pool:
        clusters = list(pool.map(Cluster, range(settings.parallel)))
        list(pool.map(chaos.work, clusters))
    for segment in Path("/dev/shm").iterdir():
        print(f"A shared segment remains: {segment}")
        chaos.count("failures")

    print(f"Seed {settings.seed}, timeout {settings.timeout} s, {time.monotonic() - begun:.0f} s.")
    chaos.print_table()
    return 1 if chaos.counts["failures"] else 0


if __name__ == "__main__":
    sys.exit(main())
