"""A rank behind a firewall that resets connections takes the next rank for dead.

The chaos run seldom removes such a firewall while that rank is still reporting the death.
"""

import os
import random
import time
import types
import unittest

from cluster import Cluster, enter_sandbox
from job import Job

OBSTACLE = enter_sandbox()

# With this seed, a job has at least four ranks, and the last rank has a host to itself.
SEED = 3


@unittest.skipIf(OBSTACLE, OBSTACLE)
class FalseDeath(unittest.TestCase):
    def test_survivors_do_not_believe_a_rank_that_they_have_left_out(self):
        cluster = Cluster(0)
        for host in cluster.hosts:  # A probe on the monitoring connection draws the reset.
            host.run("tee /proc/sys/net/ipv4/tcp_keepalive_time", "1")
        settings = types.SimpleNamespace(
            program=os.environ["CHAOS_RANK"],
            transports=["tcp"],
            memories=["host"],
            lossy=0,
            timeout=5,
        )
        job = Job(SEED, random.Random(SEED), cluster, settings)
        self.addCleanup(job.close)
        *survivors, last = job.ranks
        self.assertNotIn(last.host, [rank.host for rank in survivors])
        for rank in job.ranks:
            rank.send("go")
        job.settle()

        cluster.cut([last.host], "reject with tcp reset")
        time.sleep(1.2)  # The reports go on from 1.15 to 1.45 s.
        job.wait_until(lambda: last.is_outside, "refusal")
        cluster.heal()
        time.sleep(1)
        job.settle()
        self.assertEqual(job.members(), survivors)

        # A grow fails at once if a member counts as dead.
        job.failures.clear()
        newcomers = job.launch_newcomers(1)
        job.choose_store(random.Random(SEED))
        job.start_growing(1)
        job.start_joining(newcomers)
        job.settle()
        self.assertEqual(job.failures, [])
        self.assertEqual(job.members(), survivors + newcomers)


if __name__ == "__main__":
    unittest.main()
