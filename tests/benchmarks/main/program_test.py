"""Runs the gloo-rocm-bench that $BENCH names as a user would."""

from __future__ import annotations

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import unittest
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

QUICK = "--memory host --iterations 3 --warmup 1"
SETTINGS = ("GLOO_", "MASTER_", "OMPI_COMM_WORLD_", "PMI_", "SLURM_", "RANK", "WORLD_SIZE")
TIMEOUT_SECONDS = 120


class ProgramCase(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)

    def start(
        self, flags: str, *verbatim: str, stderr: int = subprocess.PIPE, **variables: str
    ) -> subprocess.Popen[str]:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(SETTINGS)}
        process = subprocess.Popen(
            [os.environ["BENCH"], *flags.split(), *verbatim],
            env={**inherited, "TMPDIR": str(self.directory), **variables},
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def finish(self, process: subprocess.Popen[str], code: int = 0) -> tuple[str, str]:
        """Returns only once every rank has ended: they hold the same pipes."""
        output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
        self.assertEqual(process.returncode, code, errors)
        return output, errors

    def report(self, flags: str) -> Any:
        report = json.loads(self.finish(self.start(f"{flags} --json"))[0])
        self.assertEqual({row["wrong"] for row in report["results"]}, {0})
        return report


class ProgramTest(ProgramCase):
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

    def test_json_holds_the_date_the_hosts_and_each_ranks_times(self) -> None:
        before = datetime.now(timezone.utc).timestamp()
        process = self.start(f"--ranks 3 --sizes 8,64K {QUICK} --slowest --json", TZ="EAST-9")
        output, table = self.finish(process)
        report, host = json.loads(output), os.uname().nodename
        date = datetime.strptime(report["date"], "%Y-%m-%dT%H:%M:%S%z").timestamp()
        self.assertAlmostEqual(date, before, delta=TIMEOUT_SECONDS)
        self.assertEqual(report["hosts"], [{"name": host, "ranks": [0, 1, 2]}])
        self.assertIsNone(report["links"])

        title, *lines = (line for line in table.splitlines() if not line.startswith("#"))
        self.assertTrue(title.endswith(" wrong  slowest"), title)
        for row, line in zip(report["results"], lines, strict=True):
            self.assertEqual(len(row["ranks"]), 3)
            for key in ("median_us", "p99_us", "mean_us"):
                self.assertGreater(min(rank[key] for rank in row["ranks"]), 0)
                self.assertEqual(max(rank[key] for rank in row["ranks"]), row[key])
            self.assertEqual(row["ranks"][row["slowest_rank"]]["mean_us"], row["mean_us"])
            self.assertTrue(line.endswith(f" 0  rank {row['slowest_rank']} ({host})"), line)

    def test_info_as_json_has_the_facts_of_its_lines(self) -> None:
        path = self.directory / "info.json"
        lines = self.finish(self.start(f"--info --json {path}", GLOO_SOCKET_IFNAME="lo"))[0]
        info = json.loads(path.read_text())
        self.assertEqual((info["version"], info["kind"]), (1, "info"))
        self.assertIn("gloo_rocm {version} in {file}\n".format(**info["library"]), lines)
        self.assertTrue(Path(info["library"]["file"]).is_file())
        built = {feature["name"]: feature["built"] for feature in info["features"]}
        self.assertEqual(built["MPI"], os.environ["HAS_MPI"] == "1")
        self.assertIn({"name": "lo", "address": "127.0.0.1"}, info["interfaces"])
        self.assertIn("127.0.0.1", info["selected"])
        self.assertEqual(bool(info["gpus"]), info["gpu_error"] is None)

    def test_a_problem_fails_info_only_on_request(self) -> None:
        for flags, code in (("--ranks 2 allreduce_ring", 0), ("--fail-on-finding", 3)):
            process = self.start(f"--info {flags} --json", GLOO_SOCKET_IFNAME='e"ht0')
            info = json.loads(self.finish(process, code)[0])
            self.assertIsNone(info["selected"])
            self.assertIn('e"ht0', "".join(info["problems"]))

    def test_the_table_beside_json_is_written_in_whole_lines(self) -> None:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours, theirs:
            process = self.start(f"--ranks 2 --sizes 8,64 {QUICK} --json", stderr=theirs.fileno())
            theirs.close()
            ours.settimeout(TIMEOUT_SECONDS)
            writes = list(iter(lambda: ours.recv(4096), b""))
        self.finish(process)
        self.assertEqual(b"".join(writes).count(b" allreduce "), 2)
        self.assertEqual([each for each in writes if not each.endswith(b"\n")], [])

    def test_a_tuning_file_makes_the_library_run_what_the_table_marks(self) -> None:
        file = self.directory / "my tuning"
        file.write_text("damaged, and in use")
        group = f"--ranks 5 --transport tcp --sizes 80,80K {QUICK} --collective"
        tuning = self.start(f"{group} all --tune", str(file), GLOO_ROCM_TUNING=str(file))
        marked = []
        for line in self.finish(tuning)[0].splitlines()[1:-1]:
            names = [word for word in line.split() if word.endswith(("*", "!"))]
            marked.append((line.split()[0], min(names, key=lambda name: name[-1])[:-1]))
        self.assertEqual(list(self.directory.iterdir()), [file])

        calls = ",".join(dict(marked))
        run = self.start(f"{group} {calls} --json", GLOO_ROCM_TUNING=str(file))
        rows = json.loads(self.finish(run)[0])["results"]
        self.assertEqual([(row["collective"], row["algorithm"]) for row in rows], marked)
        self.assertEqual(len(rows), 17)

    def test_tuning_refuses_what_it_cannot_do_before_it_measures(self) -> None:
        for flags, cause in (
            (f"{self.directory}/file --algorithm ring", "--tune excludes --algorithm"),
            (f"{self.directory}/file --collective ping_pong", "have no algorithms"),
            (f"{self.directory}/missing/file", "No such file or directory"),
            (f"{self.directory}", "is no regular file"),
        ):
            with self.subTest(flags):
                output, errors = self.finish(self.start(f"--ranks 2 --tune {flags}"), 2)
                self.assertIn(cause, errors)
                self.assertEqual(output, "")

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
            "--ranks 3 --as-threads",
            "--ranks 4 --as-threads --groups 2 --in-flight 2 --transport tcp",
        ):
            with self.subTest(flags):
                rows = self.report(f"--collective all --sizes 0,20,300K {QUICK} {flags}")["results"]
                measured = {row["collective"] for row in rows} | {"ping_pong"}
                self.assertEqual(len(measured), 20)

    def test_one_way_messages_arrive_and_an_odd_rank_sits_out(self) -> None:
        for flags in ("", "--in-flight 3"):
            report = self.report(f"--ranks 3 --collective one-way --sizes 0,300K {QUICK} {flags}")
            self.assertEqual([row["collective"] for row in report["results"]], ["one_way"] * 2)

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
                    shown = "".join(process.communicate(timeout=TIMEOUT_SECONDS))
                    self.assertRegex(shown, "(?i)results|redis")
                    self.assertNotIn("hunter2", shown)

    def test_bad_input_is_refused_once_before_any_row(self) -> None:
        for flags, cause in (
            ("--type float128", "float128"),
            ("--sizes 6", "whole number"),
            ("--sizes 4000T", "cannot allocate"),
            ("--store nonsense://", "nonsense"),
            ("--collective allreduce,broadcast --algorithm bruck", "bruck"),
            ("--op avg --type bfloat16 --algorithm ring", "ring rounds"),
            ("--collective allgather,allgatherv --algorithm bruck", "bruck"),
            (f"--json {self.directory}/missing/results.json", "No such file"),
            (f"--as-threads --json {self.directory}/missing/results.json", "No such file"),
            ("--as-threads --collective broadcast --algorithm bruck", "bruck"),
            ("--enqueue", "--enqueue excludes host memory"),
        ):
            with self.subTest(flags):
                output, errors = self.finish(self.start(f"--ranks 3 {QUICK} {flags}"), code=2)
                self.assertEqual(output, "")
                self.assertEqual(len(errors.splitlines()), 1, errors)
                self.assertIn(cause, errors)
        self.assertEqual(list(self.directory.iterdir()), [])

    def test_without_a_gpu_queued_calls_are_refused(self) -> None:
        hidden = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}
        for flag in ("--enqueue", "--graph"):
            process = self.start(f"--ranks 2 --as-threads {flag}", **hidden)
            self.assertIn(f"{flag} needs a GPU: ", self.finish(process, code=2)[1])

    def test_without_a_launcher_it_suggests_ranks(self) -> None:
        self.assertIn("--ranks N", self.finish(self.start(QUICK), code=2)[1])

    def test_a_signal_leaves_no_rank_and_no_store(self) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            process, _ = self.start_long_run()
            process.send_signal(number)
            self.finish(process, code=-number)
            self.assertEqual(list(self.directory.iterdir()), [])

    def test_a_dead_rank_fails_the_run(self) -> None:
        for flags in ("", "--as-threads"):
            process, children = self.start_long_run(flags)
            os.kill(children[-1], signal.SIGKILL)
            self.assertIn(str(children[-1]), self.finish(process, code=1)[1])

    def test_ranks_as_threads_share_one_process(self) -> None:
        self.assertEqual(len(self.start_long_run("--as-threads")[1]), 1)
        report = self.report(f"--ranks 2 --as-threads --sizes 64M {QUICK}")
        settings, (row,) = report["settings"], report["results"]
        self.assertEqual([settings[key] for key in ("as_threads", "enqueue")], [True, False])
        self.assertEqual((row["batch"], row["queue_us"]), (0, None))
        self.assertLess(report["peak_overhead_bytes"], 64 << 20, "it counts a rank's buffer")

    @unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "needs two cores")
    def test_ranks_get_a_core_each_unless_told_otherwise(self) -> None:
        first, second = map(os.sched_getaffinity, self.start_long_run()[1])
        self.assertEqual((len(first), len(second), len(first | second)), (1, 1, 2))
        for rank in self.start_long_run("--no-bind")[1]:
            self.assertEqual(os.sched_getaffinity(rank), os.sched_getaffinity(0))


class GlooLinesTest(ProgramCase):
    ODD_TEXT = '../a b/%41@?#"é,'

    def run_job(self, flags: str, *verbatim: str) -> str:
        """Starts two ranks as a cluster script does, and returns what rank 0 has printed."""
        flags = f"--size 2 --transport tcp --tcp-device lo --iteration-count 3 {flags}"
        ranks = [self.start(f"--rank {rank} {flags}", *verbatim) for rank in (0, 1)]
        self.assertEqual(self.finish(ranks[1])[0], "")
        return self.finish(ranks[0])[0]

    def test_ranks_meet_in_a_shared_path_and_leave_it_empty(self) -> None:
        path = self.directory / 'a b%41?#"é,'
        path.mkdir()
        table = self.run_job(
            "--elements 512 --halfprecision --nanos allreduce_bcube",
            f"--shared-path={os.path.relpath(path)}/",
            f"--prefix={self.ODD_TEXT}",
        )
        self.assertIn("# Gloo's allreduce_bcube runs as allreduce", table)
        self.assertIn("median ns", table)
        self.assertRegex(table, r"\n +allreduce +1 KiB +halving_doubling +\d{3,} .* 0\n")
        self.assertEqual(list(self.directory.rglob("*")), [path])

    @unittest.skipUnless(os.environ.get("HAS_REDIS") == "1", "needs -DUSE_REDIS=ON")
    @unittest.skipUnless(shutil.which("redis-server"), "needs redis-server")
    def test_ranks_meet_in_redis_and_sweep(self) -> None:
        # Bound but not listening, it keeps the port from all but the server.
        reserved = socket.socket()
        self.addCleanup(reserved.close)
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        command = f"redis-server --bind 127.0.0.1 --port {port} --logfile log --save".split()
        server = subprocess.Popen([*command, ""], cwd=self.directory)
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)

        flags = f"-h 127.0.0.1 -p {port} --elements -1 --warmup-iters 0 allreduce_ring_chunked"
        report = json.loads(self.run_job(f"{flags} --json", "--prefix", self.ODD_TEXT))
        self.assertEqual(report["version"], 1)
        self.assertEqual(report["gloo"], {"benchmark": "allreduce_ring_chunked", "notes": []})
        self.assertEqual(
            [(r["count"], r["algorithm"], r["iterations"], r["wrong"]) for r in report["results"]],
            [(step * 10**power, "ring", 3, 0) for power in range(2, 7) for step in (1, 2, 5)],
        )

    def test_every_benchmark_runs_and_names_its_algorithm(self) -> None:
        for line, algorithm in (
            ("allreduce_ring --inputs 2", "ring"),
            ("hip_allreduce_halving_doubling_pipelined --memory host", "halving_doubling"),
            ("new_allreduce_ring", "ring"),
            ("allreduce_local --inputs 3", "all_pairs"),
            ("allgather", "direct"),
            ("allgather_ring --inputs 2", "ring"),
            ("allgather_v", "direct"),
            ("alltoall", "direct"),
            ("alltoall_v", "direct"),
            ("barrier_all_to_all", "all_pairs"),
            ("barrier_all_to_one", "star"),
            ("broadcast", "direct"),
            ("broadcast_one_to_all --inputs 2", "direct"),
            ("reduce", "star"),
            ("reduce_scatter", "direct"),
            ("scatter", "direct"),
            ("pairwise_exchange --ranks 4", "none"),
            ("sendrecv_roundtrip", "none"),
            ("sendrecv_stress --messages 50", "none"),
            ("isendirecv_stress --messages 50", "none"),
        ):
            with self.subTest(line):
                report = self.report(f"--ranks 2 --elements 1001 --iteration-count 2 {line}")
                self.assertEqual([row["algorithm"] for row in report["results"]], [algorithm])


if __name__ == "__main__":
    unittest.main()
