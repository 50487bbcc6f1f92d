"""The values that every collective gives, against what one process works out from all inputs."""

import functools
import itertools
import operator

import torch
import torch.distributed as dist
from ranks import RankTest, needs_gpu, needs_torch, on_ranks
from torch.distributed import ReduceOp
from torch.distributed import _functional_collectives as functional

SIGNED = [torch.int8, torch.int16, torch.int32, torch.int64]
UNSIGNED = [torch.uint8, torch.uint16, torch.uint32, torch.uint64]
FP8 = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]
FLOATING = [torch.float16, torch.bfloat16, torch.float32, torch.float64, *FP8]
COMPLEX = [torch.complex64, torch.complex128]
DTYPES = [torch.bool, *SIGNED, *UNSIGNED, *FLOATING, *COMPLEX]


def premul_sum(factor):
    return dist._make_nccl_premul_sum(factor)


def mean(inputs):
    total = sum(inputs)
    # A complex division would multiply by the reciprocal.
    if total.is_complex():
        return torch.view_as_complex(torch.view_as_real(total) / len(inputs))
    return total / len(inputs)


def operators_for(dtype):
    """Each operator that applies, with what it makes of a list of wide tensors."""

    def fold(function):
        return functools.partial(functools.reduce, function)

    found = [(ReduceOp.SUM, sum)]
    if dtype not in COMPLEX:
        found += [
            (ReduceOp.PRODUCT, fold(operator.mul)),
            (ReduceOp.MIN, fold(torch.minimum)),
            (ReduceOp.MAX, fold(torch.maximum)),
        ]
    if dtype != torch.bool:
        found.append((ReduceOp.AVG, mean))
    if dtype in FLOATING + COMPLEX:
        return [*found, (premul_sum(0.5), lambda inputs: sum(inputs) / 2)]
    bitwise = {
        ReduceOp.BAND: operator.and_,
        ReduceOp.BOR: operator.or_,
        ReduceOp.BXOR: operator.xor,
    }
    return found + [(op, fold(function)) for op, function in bitwise.items()]


def wide_values(seed, shape, dtype):
    """Small whole numbers, which every dtype holds exactly."""
    generator = torch.Generator().manual_seed(seed)
    low = 0 if dtype in [torch.bool, *UNSIGNED] else -2
    parts = torch.randint(low, 2 if dtype == torch.bool else 3, (2, *shape), generator=generator)
    if dtype in COMPLEX:
        return torch.complex(*parts.double())
    return parts[0].double() if dtype in FLOATING else parts[0]


class OnCpu(RankTest):
    def values(self, seed, *shape, dtype=torch.float32):
        return wide_values(seed, shape, dtype).to(dtype).to(self.device)

    def blank(self, *shape, dtype=torch.float32):
        return torch.ones(shape).mul(7).to(dtype).to(self.device)

    def everyones(self, *shape, dtype=torch.float32):
        return [self.values(rank, *shape, dtype=dtype) for rank in range(self.size)]

    @on_ranks(3)
    def test_every_reduction_takes_every_dtype_and_operator(self):
        for dtype in DTYPES:
            wide = [wide_values(rank, (self.size, 37), dtype) for rank in range(self.size)]
            for op, reference in operators_for(dtype):
                note = f"{dtype} {op}"
                expected = reference(wide).to(dtype)
                mine = functools.partial(self.values, self.rank, self.size, 37, dtype=dtype)

                dist.all_reduce(data := mine(), op)
                self.assert_same(data, expected, note)
                dist.reduce(data := mine(), 1, op)
                self.assert_same(data, expected if self.rank == 1 else mine(), note)
                dist.reduce_scatter_tensor(share := self.blank(37, dtype=dtype), data := mine(), op)
                self.assert_same([share, data], [expected[self.rank], mine()], note)
                dist.reduce_scatter(share := self.blank(37, dtype=dtype), list(mine()), op)
                self.assert_same(share, expected[self.rank], note)

    @on_ranks(3)
    def test_every_movement_takes_every_dtype(self):
        rank, size = self.rank, self.size
        for dtype in DTYPES:
            inputs = self.everyones(size, 5, dtype=dtype)
            mine, columns = inputs[rank], [each[rank] for each in inputs]
            blank = functools.partial(self.blank, dtype=dtype)

            dist.broadcast(data := mine.clone(), 2)
            self.assert_same(data, inputs[2], dtype)
            dist.all_gather(outputs := [blank(size, 5) for _ in inputs], mine)
            self.assert_same(outputs, inputs, dtype)
            dist.all_gather_into_tensor(stacked := blank(size, size, 5), mine)
            self.assert_same(list(stacked), inputs, dtype)
            outputs = [blank(size, 5) for _ in inputs] if rank == 1 else None
            dist.gather(mine, outputs, 1)
            if rank == 1:
                self.assert_same(outputs, inputs, dtype)
            dist.scatter(share := blank(5), list(mine) if rank == 1 else None, 1)
            self.assert_same(share, columns[1], dtype)
            dist.all_to_all(outputs := [blank(5) for _ in inputs], list(mine))
            self.assert_same(outputs, columns, dtype)
            dist.all_to_all_single(stacked := blank(size, 5), mine)
            self.assert_same(list(stacked), columns, dtype)
            sending = dist.isend(mine, (rank + 1) % size)
            dist.recv(data := blank(size, 5), (rank - 1) % size)
            sending.wait()
            self.assert_same(data, inputs[rank - 1], dtype)

    @on_ranks(2)
    def test_a_dtype_that_the_library_lacks_is_moved_but_not_reduced(self):
        data = self.tensor([self.rank + 1] * 4, torch.uint8)
        dist.broadcast(data.view(torch.float8_e8m0fnu), 1)
        self.assertEqual(data.tolist(), [2] * 4)
        with self.assertRaisesRegex(dist.DistBackendError, "Float8_e8m0fnu can be moved, but not"):
            dist.all_reduce(data.view(torch.float8_e8m0fnu))

    @on_ranks(3)
    def test_a_large_bfloat16_sum_is_in_rank_order_and_rounded_once(self):
        generator = torch.Generator().manual_seed(1)
        inputs = torch.randn(self.size, 1_500_001, generator=generator).bfloat16()
        dist.all_reduce(data := inputs[self.rank].to(self.device, copy=True))
        self.assert_same(data, sum(inputs.float()).bfloat16())

    @on_ranks(2)
    def test_max_keeps_nan_and_a_factor_may_be_a_tensor(self):
        data = self.tensor([[torch.nan, 1.0], [1.0, torch.nan]][self.rank])
        dist.all_reduce(data, ReduceOp.MAX)
        self.assertTrue(data.isnan().all())
        dist.all_reduce(data := self.full(2, 3 + self.rank), premul_sum(self.tensor([0.25])))
        self.assertEqual(data.tolist(), [1.75, 1.75])

    @on_ranks(3)
    def test_shares_may_be_uneven_or_empty(self):
        rank, ranks = self.rank, range(self.size)
        lengths = [4, 0, 70_000]
        inputs = [self.values(each, lengths[each]) for each in ranks]
        dist.all_gather(outputs := [self.blank(n) for n in lengths], inputs[rank])
        self.assert_same(outputs, inputs)
        outputs = [self.blank(n) for n in lengths] if rank == 1 else None
        dist.gather(inputs[rank], outputs, 1)
        if rank == 1:
            self.assert_same(outputs, inputs)
        dist.scatter(share := self.blank(lengths[rank]), inputs if rank == 0 else None, 0)
        self.assert_same(share, inputs[rank])
        dist.reduce_scatter(share, [each * (rank + 1) for each in inputs])
        self.assert_same(share, inputs[rank] * 6)

        def piece(sender, receiver):
            return self.values(10 * sender + receiver, (2 * sender + receiver) % 4, 3)

        sent, expected = [piece(rank, r) for r in ranks], [piece(r, rank) for r in ranks]
        dist.all_to_all(outputs := [torch.zeros_like(each) for each in expected], sent)
        self.assert_same(outputs, expected)
        rows = [[len(each) for each in pieces] for pieces in (expected, sent)]
        dist.all_to_all_single(whole := self.blank(sum(rows[0]), 3), torch.cat(sent), *rows)
        self.assert_same(whole, torch.cat(expected))

    @on_ranks(2)
    def test_one_rank_may_spell_out_equal_splits(self):
        splits = [[2, 2], [2, 2]] if self.rank == 0 else []
        dist.all_to_all_single(output := self.blank(4), self.full(4, self.rank), *splits)
        self.assertEqual(output.tolist(), [0, 0, 1, 1])

    @on_ranks(2)
    def test_tensors_may_be_empty_or_scalars(self):
        dist.all_reduce(self.blank(0, 3))
        dist.all_gather_into_tensor(self.blank(0), self.blank(0))
        dist.all_to_all_single(self.blank(0), self.blank(0))
        dist.all_reduce(scalar := self.tensor(self.rank + 1))
        self.assertEqual(scalar.item(), 3)

    @on_ranks(3)
    def test_strided_views_give_the_result_and_leave_their_neighbours(self):
        rank, size = self.rank, self.size
        inputs = self.everyones(size, 4)
        total, columns = sum(inputs), torch.stack([each[rank] for each in inputs])
        for is_async, transposed in itertools.product([False, True], repeat=2):
            # The ranks' layouts differ too.
            def view_of(whole, flip=transposed and rank == 0):
                return whole.t()[1 : 1 + size, ::3] if flip else whole[2 : 2 + size, 1:9:2]

            def strided(values):
                return view_of(self.blank(10, 10)).copy_(values)

            def check(call, expected, is_async=is_async):
                view_of(whole := self.blank(10, 10)).copy_(inputs[rank])
                if work := call(view_of(whole), async_op=is_async):
                    work.wait()
                view_of(reference := self.blank(10, 10)).copy_(expected)
                self.assert_same(whole, reference)

            mine, thrice = strided(inputs[rank]), [strided(inputs[rank])] * size
            row = mine[0]
            first_rows = torch.stack([each[0] for each in inputs])
            check(dist.all_reduce, total)
            check(lambda v, **o: dist.all_reduce_coalesced([v[0], v[1:]], **o), total)
            check(lambda v, **o: dist.broadcast(v, 1, **o), inputs[1])
            check(lambda v, **o: dist.reduce(v, 0, **o), inputs[rank] if rank else total)
            check(lambda v, row=row, **o: dist.all_gather(list(v), row, **o), first_rows)
            check(lambda v, row=row, **o: dist.all_gather_into_tensor(v, row, **o), first_rows)
            check(lambda v, all=thrice, **o: dist.reduce_scatter(v, all, **o), total)
            check(
                lambda v, all=thrice, **o: dist.scatter(v, None if rank else all, 0, **o), inputs[0]
            )
            check(lambda v, mine=mine, **o: dist.all_to_all_single(v, mine, **o), columns)
            check(lambda v, mine=mine, **o: dist.all_to_all(list(v), list(mine), **o), columns)
            sending = dist.isend(mine, (rank + 1) % size)
            check(lambda v, **_: dist.irecv(v, (rank - 1) % size), inputs[rank - 1])
            sending.wait()

    @on_ranks(2)
    def test_views_of_parameters_and_of_inference_tensors_are_written(self):
        parameter = torch.nn.Parameter(self.full(6, 1).view(2, 3).t())
        dist.all_reduce(parameter, async_op=True).wait()
        self.assertEqual(parameter.flatten().tolist(), [2] * 6)
        with torch.inference_mode():
            data = self.full(4, 1)
            future = dist.all_reduce(data[::2], async_op=True).get_future()
            future.then(lambda done: done.value()[0].mul_(5)).wait()
        self.assertEqual(data.tolist(), [10, 1, 10, 1])

    @on_ranks(2)
    def test_a_lazily_conjugated_tensor_travels_by_its_values(self):
        data = self.tensor([1 + 2j])
        if self.rank == 0:
            dist.group.WORLD.send([data.conj()], 1, 0).wait()
        else:
            dist.group.WORLD.recv([data], 0, 0).wait()
            self.assertEqual(data.item(), 1 - 2j)

    @on_ranks(3)
    def test_input_and_output_may_overlap_anywhere(self):
        inputs = self.everyones(self.size, 8)
        for shift in (0, 1):
            places = [(rank + shift) % self.size for rank in range(self.size)]
            place = places[self.rank]
            whole = inputs[self.rank].clone()
            dist.all_gather_into_tensor(whole, whole[place])
            self.assert_same(list(whole), [each[p] for each, p in zip(inputs, places, strict=True)])
            whole = inputs[self.rank].clone()
            dist.reduce_scatter_tensor(whole[place], whole)
            self.assert_same(whole[place], sum(inputs)[self.rank])
        dist.all_to_all_single(whole := inputs[self.rank].clone(), whole)
        self.assert_same(list(whole), [each[self.rank] for each in inputs])
        dist.reduce_scatter(whole := inputs[self.rank].clone(), [whole] * self.size)
        self.assert_same(whole, sum(inputs))
        dist.scatter(whole.add_(self.rank), [whole] * self.size if self.rank == 1 else None, 1)
        self.assert_same(whole, sum(inputs) + 1)

    @on_ranks(3)
    def test_coalesced_forms(self):
        rank, size = self.rank, self.size
        shapes = [(3,), (0,), (200, 400)]
        tensors = [self.values(rank, *shape) for shape in shapes]
        dist.all_reduce_coalesced(tensors, ReduceOp.MAX)
        maxima = [torch.stack(self.everyones(*shape)).amax(0) for shape in shapes]
        self.assert_same(tensors, maxima)

        outputs = [[self.blank(*shape) for shape in shapes] for _ in range(size)]
        dist.all_gather_coalesced(outputs, [self.values(rank, *shape) for shape in shapes])
        self.assert_same(outputs, [[self.values(r, *s) for s in shapes] for r in range(size)])

        for device in (None, torch.device(self.device)):
            wholes = [self.blank(size, *shape) for shape in shapes]
            with dist._coalescing_manager(device=device, async_ops=True) as batch:
                for whole, shape in zip(wholes, shapes, strict=True):
                    dist.all_gather_into_tensor(whole, self.values(rank, *shape))
            batch.wait()
            self.assert_same(wholes, [torch.stack(self.everyones(*shape)) for shape in shapes])
            shares = [self.blank(*shape) for shape in shapes]
            with dist._coalescing_manager(device=device):
                for share, whole in zip(shares, wholes, strict=True):
                    dist.reduce_scatter_tensor(share, whole)
            self.assert_same(shares, [size * self.values(rank, *shape) for shape in shapes])

    @on_ranks(2)
    def test_a_rank_may_have_several_copies(self):
        copies = [self.full(3, 10 * self.rank + index) for index in (1, 2)]
        dist.group.WORLD.allreduce(copies).wait()
        self.assert_same(copies, [self.full(3, 26)] * 2)
        copies = [self.full(3, 10 * self.rank + index) for index in (1, 2)]
        options = dist.BroadcastOptions()
        options.rootRank = options.rootTensor = 1
        dist.group.WORLD.broadcast(copies, options).wait()
        self.assert_same(copies, [self.full(3, 12)] * 2)

    @needs_torch("2.14")
    @on_ranks(3)
    def test_gather_into_one_tensor(self):
        output = self.blank(self.size, 4) if self.rank == 2 else None
        dist.gather_single(self.values(self.rank, 4), output, dst=2)
        if self.rank == 2:
            self.assert_same(list(output), self.everyones(4))

    @on_ranks(3)
    def test_sparse_sums_end_in_any_order_among_other_calls(self):
        def dense(rank, dtype):
            kept = self.values(rank + 50, 9, 6, 1) > (5 if rank == 1 else 0)
            return self.values(rank, 9, 6, 2, dtype=dtype) * kept

        for dtype, dimensions in [(torch.float32, 1), (torch.bfloat16, 2), (torch.int64, 3)]:
            # Each entry is there twice.
            half = dense(self.rank, dtype).to_sparse(dimensions)
            indices, values = half.indices().repeat(1, 2), torch.cat([half.values()] * 2)
            sparse = [torch.sparse_coo_tensor(indices, values * n, half.shape) for n in (1, 2)]
            first = dist.all_reduce(sparse[0], async_op=True)
            between = dist.all_reduce(count := self.full(1, 1), async_op=True)
            dist.all_reduce(sparse[1])
            (result,) = first.get_future().wait()
            between.wait()
            total = 2 * sum(dense(rank, dtype) for rank in range(self.size))
            self.assertTrue(result.is_coalesced())
            self.assert_same(
                [each.to_dense() for each in (result, *sparse)], [total, total, 2 * total]
            )
            self.assertEqual(count.item(), 3)

    @on_ranks(3)
    def test_a_sparse_sum_of_narrow_floats_is_rounded_once(self):
        data = self.tensor([0, 256 if self.rank == 0 else 1], torch.bfloat16).to_sparse()
        dist.all_reduce(data)
        self.assertEqual(data.to_dense().tolist(), [0, 258])

    @needs_torch("2.11")
    @on_ranks(2)
    def test_a_complex_sparse_sum_reaches_the_tensor_behind_its_real_view(self):
        data = self.tensor([[1j, 0, 0], [2, 3j, 0]][self.rank]).to_sparse()
        dist.all_reduce(data)
        self.assertEqual(data.to_dense().tolist(), [2 + 1j, 3j, 0])

    @needs_torch("2.11")
    @on_ranks(2)
    def test_a_complex_sparse_tensor_that_cannot_get_its_sum_is_refused(self):
        with torch.inference_mode():
            data = self.tensor([1j, 0]).to_sparse()
            with self.assertRaisesRegex(dist.DistBackendError, "clone it outside inference mode"):
                dist.all_reduce(data)
            dist.all_reduce(real := self.tensor([[1.0, 2], [0, 0]]).to_sparse(1))
        self.assertEqual(real.to_dense().tolist(), [[2, 4], [0, 0]])
        dist.all_reduce(data := data.clone())
        self.assertEqual(data.to_dense().tolist(), [2j, 0])

    @on_ranks(3)
    def test_objects(self):
        rank, things = self.rank, [{"rank": 0}, "x" * 100_000, self.tensor([2])]
        dist.all_gather_object(gathered := [None] * 3, things[rank])
        self.assertEqual(gathered, things)
        dist.gather_object(things[rank], gathered := [None] * 3 if rank == 1 else None, dst=1)
        self.assertEqual(gathered, things if rank == 1 else None)
        dist.broadcast_object_list(shared := list(things) if rank == 2 else [None] * 3, src=2)
        self.assertEqual(shared, things)
        dist.scatter_object_list(share := [None], things if rank == 0 else None, src=0)
        self.assertEqual(share, [things[rank]])
        if rank == 0:
            dist.send_object_list(things, dst=2)
        if rank == 2:
            self.assertEqual(dist.recv_object_list(received := [None] * 3, src=0), 0)
            self.assertEqual(received, things)

    @on_ranks(3)
    def test_functional_collectives(self):
        inputs, world = self.everyones(self.size, 2), dist.group.WORLD
        mine = inputs[self.rank]
        results = [
            functional.all_reduce(mine, "sum", world),
            functional.all_gather_tensor(mine, 0, world),
            functional.reduce_scatter_tensor(mine, "sum", 0, world),
            functional.all_to_all_single(mine, None, None, world),
            functional.broadcast(mine, 1, world),
        ]
        columns = torch.stack([each[self.rank] for each in inputs])
        expected = [
            sum(inputs),
            torch.cat(inputs),
            sum(inputs)[self.rank][None],
            columns,
            inputs[1],
        ]
        self.assert_same([each.wait() for each in results], expected)

    @on_ranks(2)
    def test_bad_arguments_are_named_and_leave_the_group_usable(self):
        data, world = self.full(4, 1), dist.group.WORLD
        sparse, far_root = data.to_sparse(), dist.BroadcastOptions()
        far_root.rootRank = 2**32
        halves = self.full(4, 1).view(2, 2)
        row, column = halves[1], halves[:, 0]
        halves.untyped_storage().resize_(0)
        refused = {
            "bit_and does not apply to float32": lambda: dist.all_reduce(data, ReduceOp.BAND),
            "the root is 4294967296": lambda: world.broadcast([data], far_root),
            "needs 2 tensors in its list": lambda: world.allgather([data.clone()], data),
            "4 elements for this rank, but the output has 3": lambda: dist.all_gather_into_tensor(
                self.blank(6), data
            ),
            "two buffers that it writes overlap": lambda: dist.all_gather([data] * 2, data + 1),
            "several elements in one place": lambda: dist.all_reduce(data[:1].expand(4)),
            r"split sizes \[5, -1\] do not fit": lambda: dist.all_to_all_single(
                data.clone(), data, [2, 2], [5, -1]
            ),
            "3 rows, which 2 ranks cannot": lambda: dist.all_to_all_single(data[:3] + 1, data[:3]),
            "needs 16 bytes of its storage, which has been resized": lambda: dist.all_reduce(row),
            "needs 12 bytes of its storage": lambda: dist.broadcast(column, 0),
            "only be reduced with SUM": lambda: dist.all_reduce(sparse, ReduceOp.MAX),
            "the peer is 2": lambda: world.send([data], 2, 0),
        }
        for cause, call in refused.items():
            with self.assertRaisesRegex(dist.DistBackendError, cause):
                call()
        dist.all_reduce(data)
        self.assertEqual(data.tolist(), [2] * 4)


@needs_gpu
class OnGpu(OnCpu):
    device = "cuda"


@needs_gpu
class BlockingOnGpu(OnCpu):
    device = "cuda"
    blocking_wait = True
