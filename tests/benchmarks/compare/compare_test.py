"""scripts/compare: its logic on made-up figures, and tiny runs of the programs in $PROGRAMS."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
import unittest
from contextlib import ExitStack, redirect_stderr
from io import StringIO
from pathlib import Path
from xml.etree import ElementTree

from compare import gpu, idle, links, plot, report, results
from compare.arguments import goals_named
from compare.experiments import EXPERIMENTS, SIZES
from compare.goals import GOALS
from compare.harness import Harness
from compare.interleave import RunLength, run_interleaved
from compare.network import two_hosts
from compare.processes import Child, RunError, UnavailableError
from compare.results import Record
from compare.verdicts import judge

COMPARE = Path(__file__).resolve().parents[3] / "scripts" / "compare"
MIB = 1 << 20


def record_of(ours, theirs, machine="here"):
    record = Record("allreduce-2-shm", machine)
    for series, times in (("gloo_rocm", ours), ("Open MPI", theirs)):
        for size, middle in zip(SIZES, times, strict=False):
            for value in (middle * 9, middle, middle / 2):
                record.add(series, size, value)
    return record


class Case(unittest.TestCase):
    def setUp(self):
        self.stack = ExitStack()
        self.addCleanup(self.stack.close)
        self.directory = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.stack.enter_context(redirect_stderr(StringIO()))

    def compare(self, line, status=0):
        command = [COMPARE, *line.split(), "--plots", "plots"]
        done = subprocess.run(
            command, cwd=self.directory, capture_output=True, text=True, check=False
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout + done.stderr

    def measure(self, line, status=0, programs=os.environ["PROGRAMS"]):
        flags = f"--programs {programs} --runs 3 --time 0.005 --save saved.json"
        return self.compare(f"{line} {flags}", status), results.load(self.directory / "saved.json")


class Logic(Case):
    target = GOALS["shared-memory"][0]

    def test_a_goal_needs_both_the_least_ratio_and_the_mean(self):
        for theirs, outcome, least, mean in (
            ([2, 4, 4, 4, 8], "met", 1, 2),
            ([1, 4, 4, 4, 16], "missed", 0.5, 2),
            ([3, 3, 3, 3, 3], "missed", 1.5, 1.5),
            ([8, 8], "incomplete", 4, 4),
        ):
            verdict = judge(self.target, record_of([2] * 5, theirs))
            self.assertEqual(verdict.outcome, outcome)
            self.assertEqual([round(each, 6) for each in verdict.figures], [least, mean])

    def test_an_upper_bound_applies_to_every_series(self):
        for wake_ups, outcome in ((0, "met"), (1, "missed")):
            record = Record("idle", "here")
            record.add("shm", 64 * MIB, 0)
            record.add("tcp", 64 * MIB, wake_ups)
            self.assertEqual(judge(GOALS["idle"][0], record).outcome, outcome)

    def test_only_the_trouble_of_its_own_series_affects_a_goal(self):
        record = record_of([1] * 5, [2] * 5)
        record.failed["Bare loop"] = "hung"
        self.assertEqual(judge(self.target, record).outcome, "met")
        record.unavailable["Open MPI"] = "no mpirun"
        self.assertEqual(judge(self.target, record).outcome, "not measured: no mpirun")

    def test_every_goal_is_about_sizes_that_are_measured(self):
        for target in (target for targets in GOALS.values() for target in targets):
            self.assertLessEqual(set(target.sizes), set(EXPERIMENTS[target.experiment].sizes))

    def test_goals_are_named_as_people_type_them(self):
        self.assertEqual(
            goals_named(["StartUp,", " TCP_vs_mpi;idle\r"]), ["start-up", "tcp-vs-mpi", "idle"]
        )
        with self.assertRaisesRegex(ValueError, "no goal 'fast'.*shared-memory"):
            goals_named(["fast"])

    def test_libraries_take_turns_in_their_fastest_variant_that_works(self):
        order = []

        def variant(name, small, large):
            def measure(sizes, length):
                if name == "flaky" and not length.is_trial:
                    raise RunError("wrong result")
                if large is None and max(sizes) > MIB:
                    raise RunError("deadlock")
                order.extend([] if length.is_trial else [name])
                return [large if size > MIB else small for size in sizes]

            return measure

        ways = {"flaky": (1, 1), "eager": (2, None), "ring": (3, 30)}
        harness = Harness(Path(), (8, 64 * MIB), Record("", ""), runs=3)
        libraries = {
            "broken": {"": variant("flaky", 1, 1)},
            "ours": {"": variant("ours", 1, 10)},
            "peer": {name: variant(name, *times) for name, times in ways.items()},
        }
        run_interleaved(harness, libraries)
        self.assertEqual(order, ["ours", "eager", "ring"] * 3)
        self.assertEqual(harness.record.samples["peer"], {8: [2] * 3, 64 * MIB: [30] * 3})
        self.assertEqual(harness.record.failed, {"broken": "wrong result"})

    def test_a_program_that_hangs_is_ended(self):
        with (
            self.assertRaisesRegex(RunError, "exceeded 0.05 s"),
            Child(["sleep", 60], 0.05) as child,
        ):
            child.finish()
        self.assertFalse(Path(f"/proc/{child.pid}").exists())

    def test_data_that_bypasses_the_link_is_noticed(self):
        settings = {"hosts": 2, "warmup": 1, "check": True}
        run = {"settings": settings, "results": [{"iterations": 3, "bytes": 100}]}
        self.assertEqual(links.traffic_per_call(run, [500, 750]), 150)
        with self.assertRaisesRegex(RunError, "only 499 bytes"):
            links.traffic_per_call(run, [750, 499])

    def test_a_thread_that_wakes_is_counted(self):
        stop = threading.Event()
        self.addCleanup(stop.set)
        napped = threading.Event()

        def nap():
            for _ in range(50):
                time.sleep(0.001)
            napped.set()
            stop.wait()

        before = idle.context_switches(os.getpid())
        threading.Thread(target=nap).start()
        napped.wait()
        self.assertGreaterEqual(idle.context_switches(os.getpid()) - before, 40)

    def test_the_table_of_kernels_is_read(self):
        table = "# GPU\n    float16      sum        8         3000       4000     75% same\n"
        self.assertEqual(gpu.kernel_shares(table), {"float16, sum of 8": 0.75})

    def test_both_axes_are_logarithmic(self):
        svg = ElementTree.fromstring(plot.draw(record_of([1, 10, 100, 1000], [], "a <b> & c")))
        dots = [each.attrib for each in svg if each.tag.endswith("circle")]
        x, y = ([float(dot[axis]) for dot in dots] for axis in ("cx", "cy"))
        self.assertAlmostEqual(x[3] - x[2], x[2] - x[1], delta=0.2)
        self.assertAlmostEqual(y[3] - y[2], y[1] - y[0], delta=0.2)
        self.assertLess(y[1], y[0])

    def test_files_of_several_machines_are_reported_together(self):
        lacking = Record("allreduce-2-shm", "tiny", unavailable={"": "one core"})
        self.assertIn("not measured: one core", report.summary(["shared-memory"], [lacking]))
        results.save(self.directory / "a", [record_of([9] * 5, [1] * 5, "big"), lacking])
        results.save(self.directory / "b", [record_of([1] * 5, [3] * 5, "big")])
        output = self.compare("shared-memory idle --load a b")
        self.assertIn("| Open MPI / gloo_rocm | 3.00 |", output)
        self.assertIn("| least 1, mean 1.8 | 3.00, 3.00 | big | met |", output)
        self.assertIn("not measured: it was not run", output)
        self.assertNotRegex(output, "missed|one core")
        self.assertTrue((self.directory / "plots" / "allreduce-2-shm-on-big.svg").exists())

    def test_a_damaged_file_is_refused_with_the_cause(self):
        path = self.directory / "results.json"
        for text, cause in (
            ("{", "line 1"),
            (json.dumps({"version": 2}), "version is 2"),
            (json.dumps({"version": 1, "records": [{}]}), "lacks the field 'experiment'"),
        ):
            path.write_text(text)
            with self.assertRaisesRegex(ValueError, f"results.json.*{cause}"):
                results.load(path)

    def write_gpu_programs(self, kernel):
        """Ours takes 11 µs queued and 10 µs blocking, and 3 µs to queue."""
        bench = """
            sizes = sys.argv[sys.argv.index("--sizes") + 1].split(",")
            times = (11, 3) if "--enqueue" in sys.argv else (10, None)
            rows = [dict(bytes=int(s), median_us=times[0], queue_us=times[1]) for s in sizes]
            library = dict(name="gloo_rocm", version="1")
            print(json.dumps(dict(library=library, gpu="Fake GPU", results=rows)))
        """
        for name, text in (("gloo-rocm-bench", bench), ("peer-kernel", kernel)):
            program = self.directory / name
            program.write_text(f"#!{sys.executable} -S\nimport json, sys\n{textwrap.dedent(text)}")
            program.chmod(0o700)

    def test_queued_calls_are_judged_against_each_reference(self):
        self.write_gpu_programs("""
            split = sys.argv.index("copy")
            for size in sys.argv[4:split]: print("allreduce", size, 10)
            for size in sys.argv[split + 1:]: print("copy", size, 2.2)
        """)
        goals = "queued-threads time-to-queue queued-processes queued-tcp"
        output, records = self.measure(goals, programs=self.directory)
        for verdict in (
            r"8 threads: gloo_rocm / Bare kernels at .* most 1.2 \| 1.10 .* met",
            r"4 threads: gloo_rocm / Blocking calls at .* most 1 \| 1.10 .* missed",
            r"2 threads: gloo_rocm / Device copy at .* most 4 \| 5.00 .* missed",
            r"2 processes: µs to queue at .* most 10 \| 3.00 .* met",
            r"2 processes: gloo_rocm / Bare kernels at .* most 1.3 \| 1.10 .* met",
            r"2 processes: µs at 256 MiB \| most 1600 \| 11.0 .* met",
            r"TCP: gloo_rocm / Blocking calls \| most 1 \| 1.10 .* missed",
        ):
            self.assertRegex(output, verdict)
        self.assertNotIn("Time to queue /", output)
        self.assertEqual(records[0].samples["Time to queue"][16], [3] * 3)

    def test_a_launch_that_fails_loses_all_its_series_and_no_others(self):
        self.write_gpu_programs("print('allreduce 16 10')")
        _, records = self.measure("queued-threads", status=1, programs=self.directory)
        self.assertEqual(list(records[0].failed), ["Bare kernels", "Device copy"])
        self.assertEqual(list(records[0].samples), ["gloo_rocm", "Time to queue", "Blocking calls"])

    def test_the_run_goes_on_after_a_failure(self):
        program = self.directory / "gloo-rocm-bench"
        program.write_text("#!/bin/sh\necho the check failed >&2\nexit 1\n")
        program.chmod(0o700)
        output, _ = self.measure("memory idle", status=1, programs=self.directory)
        self.assertIn("| failed: the check failed |", output)
        self.assertIn("| not measured: gloo-rocm-idle was not built |", output)


class Run(Case):
    def test_a_goal_is_measured_and_saved(self):
        if len(os.sched_getaffinity(0)) < 2:
            self.skipTest("it needs two cores")
        output, records = self.measure("half-precision --sizes 4k")
        self.assertRegex(output, r"float32 / bfloat16 \| least 0.8, mean 0.9 \| \d.*incomplete")
        self.assertEqual([len(each.samples["float16"][4096]) for each in records], [3, 3])


class LinkCase(Case):
    def hosts(self, **shape):
        try:
            return self.stack.enter_context(two_hosts(**shape))
        except UnavailableError as error:
            self.skipTest(str(error))

    def microseconds(self, size, **shape):
        harness = Harness(Path(os.environ["PROGRAMS"]), (size,), Record("", ""))
        cluster = links.Cluster(harness, self.hosts(**shape), 0)
        return cluster.variant("gloo_rocm")((size,), RunLength(0.01))[0]


class SlowLink(LinkCase):
    def test_no_call_is_faster_than_the_rate(self):
        # Less the burst, 4 MiB take 31 ms.
        self.assertGreater(self.microseconds(4 * MIB, bits_per_second=10**9), 28_000)


class DelayedLink(LinkCase):
    def test_no_call_is_faster_than_the_delay(self):
        # The ranks may start the first of five calls up to one delay apart.
        self.assertGreater(self.microseconds(8, delay=0.005), 4_000)


if __name__ == "__main__":
    unittest.main()
