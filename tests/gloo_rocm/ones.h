// Reductions of ones, whose sum stops growing in a narrow float if every step of it is rounded.
#pragma once

#include <span>
#include <vector>

#include <gmock/gmock.h>

#include "gloo_rocm/gloo_rocm.h"
#include "tests/gloo_rocm/scenario.h"

namespace gloo_rocm {

/// T must be able to hold the number of ranks.
template <class T>
void expect_ones_to_add_up(Communicator& comm, const Upload& upload = in_host_memory) {
  const auto filled = [](std::size_t count, float value) {
    const std::vector elements(count, T(value));
    const std::span bytes = std::as_bytes(std::span(elements));
    return reference::Bytes(bytes.begin(), bytes.end());
  };
  constexpr DataType kType = data_type_of<T>();
  for (const ReduceOp op : {ReduceOp::sum, ReduceOp::average}) {
    const float expected = op == ReduceOp::sum ? static_cast<float>(comm.size()) : 1;
    for (const std::size_t share : {3, 1100}) {
      const std::size_t count = share * comm.size();
      const auto ones = upload(filled(count, 1));
      const auto expect = [&](std::size_t results, bool is_written, auto call) {
        const auto output = upload(filled(results, 0));
        call(ones->view(0, count, kType), output->view(0, results, kType));
        EXPECT_TRUE(reference::same_elements(kType, output->read(),
                                             filled(results, is_written ? expected : 0)))
            << to_string(op) << " by " << to_string(comm.last_algorithm());
      };
      expect(count, true, [&](Buffer in, Buffer out) { comm.allreduce(in, out, op); });
      expect(count, comm.rank() == 5, [&](Buffer in, Buffer out) { comm.reduce(in, out, 5, op); });
      expect(share, true, [&](Buffer in, Buffer out) { comm.reduce_scatter(in, out, op); });
    }
  }
}

}  // namespace gloo_rocm
