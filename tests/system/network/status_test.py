"""gloo-rocm-bench --status names the rank that is late, hung, stopped or cut off, and no other.

GLOO_ROCM_TEST_RUNS is how many jobs the tests of stragglers run.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import unittest

from hosts import SCRATCH, enter_sandbox, make_hosts, remove_all, run
from running_job import RunningJob

BENCH = os.environ.get("BENCH")
OBSTACLE = enter_sandbox() or ("" if BENCH else "needs -DBUILD_BENCHMARK=ON")

RUNS = int(os.environ.get("GLOO_ROCM_TEST_RUNS", "1"))
FINDING = 3
PATIENT = {"GLOO_ROCM_TIMEOUT": "100s"}
SAMPLE = re.compile(r'(\w+)\{((?:\w+="(?:[^"\\\n]|\\["\\n])*",?)+)\} ([\d.]+)')

# Both print how many bytes they have heard.
OTHER_USERS_CLIENT = """
import os, re, socket
(name,) = set(re.findall(r"@(gloo_rocm.status.\\S+)", open("/proc/net/unix").read()))
os.setuid(4321)
client = socket.socket(socket.AF_UNIX)
client.connect("\\0" + name)
print(len(client.recv(1)))
"""
OTHER_USERS_SERVER = """
import os, socket
os.setuid(4321)
server = socket.socket(socket.AF_UNIX)
server.bind("\\0gloo_rocm.status.0123")
server.listen()
print("listening", flush=True)
print(len(server.accept()[0].recv(1)))
"""


def ask(host, *flags):
    """Returns the exit code, the output and the errors."""
    process = host.start(BENCH, {}, arguments=["--status", *flags], stderr=subprocess.PIPE)
    output, errors = process.communicate()
    return process.returncode, output, errors


def group_on(host, *flags):
    (group,) = json.loads(ask(host, "--json", *flags)[1])["groups"]
    return group


@unittest.skipIf(OBSTACLE, OBSTACLE)
class Status(unittest.TestCase):
    def setUp(self):
        self.addCleanup(remove_all)
        self.hosts = make_hosts(4)

    def until(self, find):
        deadline = time.monotonic() + 60
        while not (found := find()):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.1)
        return found

    def train(self, pauses, steps):
        job = RunningJob(self, self.hosts, PATIENT)
        for rank, pause in enumerate(pauses):
            job.begin(f"train {steps} {pause}", rank)
        self.assertEqual(job.answers(), [str(steps)] * 4)
        return job

    def end(self, job):
        job.kill(0, 1, 2, 3)
        shutil.rmtree(SCRATCH / "store", ignore_errors=True)

    def test_status_of_a_healthy_job_has_no_finding(self):
        for _ in range(RUNS):
            job = self.train([10] * 4, steps=50)
            code, text, _ = ask(self.hosts[3], "--fail-on-finding")
            self.assertEqual(code, 0, text)
            title, _, *rows, verdict = text.splitlines()
            self.assertRegex(title, r"^# group world of job \w+: 4 ranks on 4 hosts$")
            for rank, row in enumerate(rows):
                self.assertEqual(
                    row.split()[:4], [str(rank), f"node{rank}", str(job.ranks[rank].pid), "52"]
                )
                self.assertIn("none since allreduce #52 (float32 x 250000, sum", row)
            self.assertEqual(verdict, "no finding: all ranks answer, and none holds up this group")
            self.end(job)

    def test_status_names_a_rank_that_is_20_ms_late_at_every_step(self):
        for _ in range(RUNS):
            job = self.train([10, 10, 30, 10], steps=50)
            code, text, _ = ask(self.hosts[0], "--fail-on-finding")
            self.assertEqual(code, FINDING, text)
            (finding,) = text.splitlines()[6:]
            self.assertRegex(finding, r"^straggler: rank 2 \(node2, pid \d+\) keeps the others")
            group = group_on(self.hosts[2])
            self.assertEqual([each["rank"] for each in group["stragglers"]], [2])
            self.assertGreater(group["ranks"][0]["statistics"]["waited_s"], 0.5)
            self.end(job)

    def test_status_names_a_hung_rank_on_every_host_and_the_job_goes_on(self):
        job = RunningJob(self, self.hosts, PATIENT)
        job.begin("allreduce", 0, 2, 3)
        self.until(
            lambda: (
                min(group_on(self.hosts[0])["ranks"][i]["time_waiting_s"] for i in (0, 2, 3)) > 1
            )
        )
        for host in self.hosts:
            group = group_on(host)
            (finding,) = group["findings"]
            self.assertRegex(finding, r"^late rank: rank 1 \(node1, .* was broadcast #2")
            self.assertEqual(
                [rank["call"] and rank["call"].split(" (")[0] for rank in group["ranks"]],
                ["allreduce #3", None, "allreduce #3", "allreduce #3"],
            )
            self.assertGreater(group["ranks"][3]["time_in_call_s"], 1)
        job.begin("allreduce", 1)
        self.assertEqual(job.answers(), ["4"] * 4)

    def test_status_names_the_ranks_that_are_stopped_or_cut_off(self):
        job = RunningJob(self, self.hosts, PATIENT)
        job.ranks[1].send_signal(signal.SIGSTOP)
        run(f"ip link set {self.hosts[3].ports['eth0']} nomaster")
        group = group_on(self.hosts[0], "--timeout=1s")
        states = [rank["state"] for rank in group["ranks"]]
        self.assertEqual(states, ["answered", "silent", "answered", "silent"])
        self.assertRegex(group["findings"][0], r"^silent rank: rank 1 \(node1, ")

        code, text, _ = ask(self.hosts[1], "--timeout=200ms", "--fail-on-finding")
        self.assertEqual(code, FINDING)
        self.assertRegex(text, rf"^process {job.ranks[1].pid} does not answer, .* another host")

    def test_status_shows_each_job_of_a_host_once_and_a_job_that_is_starting(self):
        self.assertEqual(json.loads(ask(self.hosts[0], "--json")[1])["groups"], [])
        code, _, errors = ask(self.hosts[0])
        self.assertEqual(code, 1)
        self.assertIn("no job of this user runs on node0", errors)

        for name, size in (("large", 3), ("small", 2)):
            RunningJob(self, self.hosts[:1] * size, {"GLOO_ROCM_JOB": name})
        variables = {"RANK": "1", "WORLD_SIZE": "2", "GLOO_ROCM_STORE": f"file://{SCRATCH}/other"}
        lonely = self.hosts[0].start(os.environ["RANK_PROGRAM"], variables)
        self.addCleanup(lonely.communicate)
        self.addCleanup(lonely.kill)
        self.until(lambda: "to start, as rank 1 of 2" in ask(self.hosts[0])[1])
        groups = json.loads(ask(self.hosts[0], "--json")[1])["groups"]
        self.assertEqual(
            [(g["job"], len(g["ranks"])) for g in groups], [("large", 3), ("small", 2)]
        )

    def test_status_as_metrics_has_the_counts_and_keeps_names_as_text(self):
        job = RunningJob(self, self.hosts[:2], {"GLOO_ROCM_JOB": 'a"b\\c} 1'})
        job.begin("message", 0)
        self.until(lambda: group_on(self.hosts[0])["ranks"][0]["time_waiting_s"] > 0.1)
        job.begin("message", 1)
        self.assertEqual(job.answers(), ["2", "2"])

        samples, types = {}, {}
        for line in ask(self.hosts[1], "--prometheus")[1].splitlines():
            if line.startswith("# TYPE "):
                types[line.split()[2]] = line.split()[3]
            elif not line.startswith("# HELP "):
                name, labels, value = SAMPLE.fullmatch(line).groups()
                self.assertEqual(name, list(types)[-1])
                self.assertIn(r'job_name="a\"b\\c} 1"', labels)
                samples[name.removeprefix("gloo_rocm_"), labels.partition(",rank=")[2]] = value
        first = '"0",host="node0"'
        self.assertEqual(samples["rank_up", first], "1")
        self.assertEqual(samples["collectives_total", first], "2")
        self.assertEqual(samples["sent_bytes_total", '"1",host="node1"'], "4")
        self.assertGreater(float(samples["peer_wait_seconds_total", first + ',peer="1"']), 0.1)
        self.assertEqual(types["gloo_rocm_collectives_total"], "counter")

    def test_status_tells_another_user_nothing_and_believes_none(self):
        if subprocess.run(
            [sys.executable, "-c", "import os; os.setuid(4321)"], capture_output=True, check=False
        ).returncode:
            self.skipTest("needs the right to become another user")
        RunningJob(self, self.hosts[:1])
        client = self.hosts[0].start(sys.executable, {}, arguments=["-c", OTHER_USERS_CLIENT])
        self.assertEqual(client.communicate()[0], "0\n")

        with self.hosts[1].start(
            sys.executable, {}, arguments=["-c", OTHER_USERS_SERVER]
        ) as server:
            self.assertEqual(server.stdout.readline(), "listening\n")
            self.assertIn("no job of this user", ask(self.hosts[1])[2])
            self.assertEqual(server.stdout.readline(), "0\n")


if __name__ == "__main__":
    unittest.main()
