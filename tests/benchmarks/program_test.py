"""Runs the gloo-rocm-bench that $BENCH names as a user would."""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

import compare

QUICK = "--memory host --iterations 3 --warmup 1"
SETTINGS = ("GLOO_", "MASTER_", "OMPI_COMM_WORLD_", "PMI_", "SLURM_", "RANK", "WORLD_SIZE")
PATIENCE = 120


class ProgramTest(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)

    def start(self, flags: str, **variables: str) -> subprocess.Popen[str]:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(SETTINGS)}
        process = subprocess.Popen(
            [os.environ["BENCH"], *flags.split()],
            env={**inherited, "TMPDIR": str(self.directory), **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def finish(self, process: subprocess.Popen[str], code: int = 0) -> tuple[str, str]:
        """Returns only once every rank has ended: they hold the same pipes."""
        output, errors = process.communicate(timeout=PATIENCE)
        self.assertEqual(process.returncode, code, errors)
        return output, errors

    def report(self, flags: str) -> Any:
        report = json.loads(self.finish(self.start(f"{flags} --json"))[0])
        self.assertEqual({row["wrong"] for row in report["results"]}, {0})
        return report

    def start_long_run(self, flags: str = "") -> tuple[subprocess.Popen[str], list[int]]:
        process = self.start(f"--ranks 2 --memory host --sizes 8:16M --time 1h {flags}")
        assert process.stdout is not None
        self.assertIn("2 ranks", process.stdout.readline())
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        return process, [int(pid) for pid in children.read_text().split()]

    def test_json_holds_the_settings_and_a_row_for_each_collective_and_size(self) -> None:
        report = self.report(
            f"--ranks 3 --collective allreduce,broadcast --sizes 0,2,100K --type bf16 {QUICK}"
        )
        self.assertEqual(report["version"], 1)
        self.assertEqual(report["host"], os.uname().nodename)
        self.assertEqual(report["settings"]["ranks"], 3)
        self.assertEqual(report["settings"]["type"], "bfloat16")
        rows = report["results"]
        self.assertEqual(
            [(row["collective"], row["count"], row["iterations"]) for row in rows],
            [(name, count, 3) for name in ("allreduce", "broadcast") for count in (0, 1, 51200)],
        )
        self.assertAlmostEqual(rows[2]["algbw_gb_s"], 102.4 / rows[2]["mean_us"])
        self.assertAlmostEqual(rows[2]["busbw_gb_s"], rows[2]["algbw_gb_s"] * 4 / 3)
        self.assertEqual(list(self.directory.iterdir()), [])

        version = self.finish(self.start("--version"))[0]
        self.assertEqual(version, f"gloo-rocm-bench {report['library']['version']}\n")

    def test_the_reference_agrees_with_the_library(self) -> None:
        for flags in (
            "--type half --op avg",
            "--type bf16 --op prod --algorithm ring",
            "--type bf16 --algorithm halving_doubling",
            "--type int64 --op avg --out-of-place",
            "--type int8 --op prod --transport tcp",
            "--type double --op min",
            "--type bool --op max",
            "--type uint16 --op and",
            "--type int32 --op or --algorithm ring",
            "--type uint64 --op xor",
            "--type complex64 --op prod",
            "--type complex128 --op prod --algorithm ring",
            "--type e4m3 --op scaled_sum --factor 0.3",
            "--type e5m2 --op scaled_sum --factor -0.3 --algorithm hierarchical",
            "--type e4m3fnuz --algorithm hierarchical --collective allreduce,reduce,reduce_scatter",
            "--type e5m2fnuz --op avg --collective allreduce_replicas --replicas 3",
            "--type bf16 --algorithm tree --collective reduce",
            "--type bf16 --algorithm bruck --collective allreduce,reduce_scatter",
            "--op custom --collective allreduce,reduce,reduce_scatterv,allreduce_replicas",
        ):
            with self.subTest(flags):
                self.report(f"--ranks 3 --sizes 16,40K {QUICK} {flags}")

    def test_every_call_is_right_in_every_form(self) -> None:
        for flags in (
            "--ranks 1",
            "--ranks 3 --root 1",
            "--ranks 3 --root 2 --out-of-place --transport tcp",
            "--ranks 2 --in-flight 3 --type half --tensors 5 --replicas 3",
            "--ranks 4 --groups 2 --in-flight 2 --out-of-place --transport tcp",
        ):
            with self.subTest(flags):
                rows = self.report(f"--collective all --sizes 0,20,300K {QUICK} {flags}")["results"]
                measured = {row["collective"] for row in rows} | {"ping_pong"}
                self.assertEqual(len(measured), 20)

    def test_the_size_of_a_call_on_shares_is_that_of_them_all(self) -> None:
        flags = "--ranks 4 --groups 2 --in-flight 2 --collective allgather --sizes 1004"
        (row,) = self.report(f"{flags} {QUICK}")["results"]
        self.assertEqual((row["bytes"], row["count"], row["in_flight"]), (1000, 250, 2))
        self.assertAlmostEqual(row["algbw_gb_s"], 1 / row["mean_us"])
        self.assertAlmostEqual(row["busbw_gb_s"], row["algbw_gb_s"] / 2)

    def test_ranks_agree_on_how_many_calls_fit_the_time(self) -> None:
        report = self.report("--ranks 2 --sizes 8,4K --type half --time 20ms --algorithm ring")
        for row in report["results"]:
            self.assertEqual(row["algorithm"], "ring")
            self.assertGreaterEqual(row["iterations"], 5)
            self.assertLessEqual(row["median_us"], row["p99_us"])

    def test_under_a_launcher_only_rank_0_reports(self) -> None:
        path = self.directory / "results.json"
        job = {
            "WORLD_SIZE": "2",
            "GLOO_ROCM_STORE": f"file://{self.directory}",
            "GLOO_SOCKET_IFNAME": "lo",
        }
        ranks = [self.start(f"--sizes 4K {QUICK} --json {path}", RANK=r, **job) for r in "01"]
        self.assertRegex(self.finish(ranks[0])[0], r"\n +allreduce +4 KiB .* 0\n")
        self.assertEqual(self.finish(ranks[1])[0], "")
        self.assertEqual(json.loads(path.read_text())["settings"]["ranks"], 2)

    def test_earlier_json_is_replaced_only_by_results(self) -> None:
        path = self.directory / "results.json"
        path.write_text("earlier" * 1000)
        self.finish(self.start(f"--ranks 1 --sizes 100000G --json {path}"), code=2)
        self.assertEqual(path.read_text(), "earlier" * 1000)
        self.finish(self.start(f"--ranks 1 --sizes 8 {QUICK} --json {path}"))
        self.assertEqual(json.loads(path.read_text())["version"], 1)

    @unittest.skipUnless(os.environ.get("HAS_TLS") == "1", "needs -DUSE_TCP_OPENSSL_LINK=ON")
    def test_local_ranks_get_a_secret_for_tls(self) -> None:
        report = self.report(f"--ranks 2 --sizes 8 --transport TLS {QUICK}")
        self.assertEqual(report["settings"]["transport"], "tls")

    @unittest.skipUnless(os.environ.get("HAS_MPI") == "0", "needs -DUSE_MPI=OFF")
    def test_without_mpi_its_store_names_the_build_option(self) -> None:
        self.assertIn("-DUSE_MPI=ON", self.finish(self.start("--store mpi"), code=2)[1])

    def test_a_stores_password_is_never_shown(self) -> None:
        with socket.socket() as refusing:
            refusing.bind(("127.0.0.1", 0))
            url = f"redis://me:hunter2@127.0.0.1:{refusing.getsockname()[1]}"
            for flags in (f"1 --store {url}", f"2 --store {url}", f"2 --stor {url}"):
                with self.subTest(flags):
                    process = self.start(f"--sizes 8 {QUICK} --timeout 0.1 --json --ranks {flags}")
                    shown = "".join(process.communicate(timeout=PATIENCE))
                    self.assertRegex(shown, "(?i)results|redis")
                    self.assertNotIn("hunter2", shown)

    def test_bad_input_is_refused_once_before_any_row(self) -> None:
        for flags, cause in (
            ("--type float128", "float128"),
            ("--sizes 6", "whole number"),
            ("--sizes 4000T", "cannot allocate"),
            ("--store nonsense://", "nonsense"),
            ("--collective allreduce,broadcast --algorithm bruck", "bruck"),
            ("--op avg --algorithm ring", "ring rounds"),
            ("--collective allgather,allgatherv --algorithm bruck", "bruck"),
            (f"--json {self.directory}/missing/results.json", "No such file"),
        ):
            with self.subTest(flags):
                output, errors = self.finish(self.start(f"--ranks 3 {QUICK} {flags}"), code=2)
                self.assertEqual(output, "")
                self.assertEqual(len(errors.splitlines()), 1, errors)
                self.assertIn(cause, errors)
        self.assertEqual(list(self.directory.iterdir()), [])

    def test_without_a_launcher_it_suggests_ranks(self) -> None:
        self.assertIn("--ranks N", self.finish(self.start(QUICK), code=2)[1])

    def test_a_signal_leaves_no_rank_and_no_store(self) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            process, _ = self.start_long_run()
            process.send_signal(number)
            self.finish(process, code=-number)
            self.assertEqual(list(self.directory.iterdir()), [])

    def test_a_dead_rank_fails_the_run(self) -> None:
        process, ranks = self.start_long_run()
        os.kill(ranks[1], signal.SIGKILL)
        self.assertIn(str(ranks[1]), self.finish(process, code=1)[1])

    @unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "needs two cores")
    def test_ranks_get_a_core_each_unless_told_otherwise(self) -> None:
        first, second = map(os.sched_getaffinity, self.start_long_run()[1])
        self.assertEqual((len(first), len(second), len(first | second)), (1, 1, 2))
        for rank in self.start_long_run("--no-bind")[1]:
            self.assertEqual(os.sched_getaffinity(rank), os.sched_getaffinity(0))


class CompareTest(unittest.TestCase):
    def test_a_ratio_is_the_peers_time_over_ours(self) -> None:
        table = compare.table("title", ["8", "4K"], {"gloo_rocm": [1, 200], "Peer": [8, 400]})
        self.assertIn("| Peer | 8.00 | 400 |", table)
        self.assertIn("| Peer / gloo_rocm | 8.00 | 2.00 | 2.00 | 4.00 |", table)

    def test_collectives_are_named_as_people_type_them(self) -> None:
        names = map(compare.collective_named, ["AllToAll", "reduce-scatter,", "scan"])
        self.assertEqual(list(names), ["all_to_all", "reduce_scatter", "scan"])


if __name__ == "__main__":
    unittest.main()
