"""CuPy's bindings on gloo_rocm. One thread has all ranks, each with a stream on one GPU."""

import unittest

from preloaded import last_error  # isort: skip

import cupy
import numpy
from cupy.cuda import nccl

RANKS, COUNT = 3, 1_000_003


def pattern(rank, count=RANKS * COUNT):
    return (numpy.arange(count) % 251 + 1000 * rank).astype(numpy.float32)


@unittest.skipUnless(cupy.is_available(), "there is no GPU")
class Bindings(unittest.TestCase):
    def setUp(self):
        self.comms = nccl.NcclCommunicator.initAll([0] * RANKS)
        self.streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(RANKS)]
        self.wholes = [pattern(rank) for rank in range(RANKS)]

    def tearDown(self):
        for comm in self.comms:
            comm.check_async_error()
            comm.destroy()

    def check(self, call, expected):
        """Makes `call(comm, input, output, stream)` on each rank, in one group."""
        inputs = [cupy.asarray(whole) for whole in self.wholes]
        outputs = [cupy.zeros(len(each), cupy.float32) for each in expected]
        cupy.cuda.Device().synchronize()
        nccl.groupStart()
        for comm, *arrays, stream in zip(self.comms, inputs, outputs, self.streams, strict=True):
            call(comm, *(array.data.ptr for array in arrays), stream.ptr)
        nccl.groupEnd()
        cupy.cuda.Device().synchronize()
        for output, wanted in zip(outputs, expected, strict=True):
            numpy.testing.assert_array_equal(output.get(), wanted)

    def test_errors_are_those_of_gloo_rocm(self):
        with self.assertRaises(nccl.NcclError):
            nccl.NcclCommunicator(2, nccl.get_unique_id(), 2)
        self.assertRegex(last_error(), "^gloo_rocm: .*the rank is 2, but the ranks are 0 to 1")

    def test_collectives_give_the_right_values(self):
        total, real, add = sum(self.wholes), nccl.NCCL_FLOAT32, nccl.NCCL_SUM
        shares = [whole[:COUNT] for whole in self.wholes]
        size = len(total)
        self.check(lambda c, i, o, s: c.allReduce(i, o, size, real, add, s), [total] * RANKS)
        self.check(lambda c, i, o, s: c.broadcast(i, o, size, real, 2, s), [self.wholes[2]] * RANKS)
        self.check(lambda c, i, o, s: c.reduce(i, o, size, real, add, 1, s), [[0], total, [0]])
        self.check(
            lambda c, i, o, s: c.allGather(i, o, COUNT, real, s), [numpy.hstack(shares)] * RANKS
        )
        self.check(
            lambda c, i, o, s: c.reduceScatter(i, o, COUNT, real, add, s), numpy.split(total, RANKS)
        )

    def test_a_ring_may_receive_before_it_sends(self):
        def shift(comm, source, target, stream):
            count, rank = RANKS * COUNT, comm.rank_id()
            comm.recv(target, count, nccl.NCCL_FLOAT32, (rank - 1) % RANKS, stream)
            comm.send(source, count, nccl.NCCL_FLOAT32, (rank + 1) % RANKS, stream)

        self.check(shift, [self.wholes[rank - 1] for rank in range(RANKS)])


if __name__ == "__main__":
    unittest.main()
