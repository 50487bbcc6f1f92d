"""JAX's collectives on gloo_rocm. The ranks are processes that share one GPU."""

import os
import socket
import subprocess
import sys
import tempfile
import unittest

from preloaded import traced_calls  # isort: skip

import jax
import numpy
from jax.sharding import Mesh, NamedSharding, PartitionSpec

RANKS, COUNT = 2, 300_000


def run_rank(address, rank):
    jax.distributed.initialize(address, RANKS, rank, [0], coordinator_bind_address=address)
    mesh, spread = Mesh(jax.devices(), "ranks"), PartitionSpec("ranks")
    whole = (numpy.arange(RANKS * COUNT) % 1009).astype(numpy.float32)
    own = whole.reshape(RANKS, COUNT)
    data = jax.make_array_from_process_local_data(NamedSharding(mesh, spread), own[rank])

    def check(body, expected):
        result = jax.jit(jax.shard_map(body, mesh=mesh, in_specs=spread, out_specs=spread))(data)
        numpy.testing.assert_array_equal(result.addressable_data(0), expected)

    check(lambda x: x + jax.lax.psum(x, "ranks"), own[rank] + own.sum(0))
    check(lambda x: jax.lax.all_gather(x, "ranks", tiled=True), whole)
    check(lambda x: jax.lax.psum_scatter(x, "ranks", tiled=True), own.sum(0).reshape(2, -1)[rank])
    check(lambda x: jax.lax.ppermute(x, "ranks", [(0, 1), (1, 0)]), own[1 - rank])
    check(
        lambda x: jax.lax.all_to_all(x, "ranks", 0, 0, tiled=True),
        own.reshape(RANKS, RANKS, -1)[:, rank].ravel(),
    )


def has_gpu():
    """Asks in a child, since JAX takes the GPU's memory."""
    command = sys.executable, "-c", "import jax; jax.devices('gpu')"
    return subprocess.run(command, check=False, capture_output=True).returncode == 0


class Collectives(unittest.TestCase):
    def test_they_pass_through_gloo_rocm_and_give_the_right_values(self):
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        if not has_gpu():
            self.skipTest("there is no GPU")
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        with tempfile.TemporaryDirectory() as os.environ["GLOO_ROCM_TRACE"]:
            command = sys.executable, __file__, "--rank", address
            ranks = [subprocess.Popen([*command, str(rank)]) for rank in range(RANKS)]
            for rank in ranks:
                self.addCleanup(rank.kill)
            self.assertEqual([rank.wait(120) for rank in ranks], [0] * RANKS)
            calls = traced_calls(os.environ["GLOO_ROCM_TRACE"])
        self.assertIn(f"float32 x {COUNT}, sum, enqueued", calls)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--rank"]:
        run_rank(sys.argv[2], int(sys.argv[3]))
    else:
        unittest.main()
