"""Runs examples/allreduce.c, which $EXAMPLE names."""

import os
import subprocess
import unittest


def run_example(**variables: str) -> subprocess.CompletedProcess[str]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GLOO_", "NCCL_"))}
    settings = {"GLOO_ROCM_TIMEOUT": "60s", "GLOO_SOCKET_IFNAME": "lo"} | variables
    return subprocess.run(
        [os.environ["EXAMPLE"]],
        env=inherited | settings,
        capture_output=True,
        text=True,
        check=False,
    )


class AllreduceTest(unittest.TestCase):
    def test_each_rank_gets_the_sums(self) -> None:
        result = run_example()
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        expected = [f"rank {rank} of 4: 1000 sums are right" for rank in range(4)]
        self.assertCountEqual(result.stdout.splitlines(), expected)

    def test_a_failure_prints_the_librarys_message_and_ends_every_rank(self) -> None:
        result = run_example(GLOO_SOCKET_IFNAME="absent0")
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn("absent0 matches no interface", result.stderr)


if __name__ == "__main__":
    unittest.main()
