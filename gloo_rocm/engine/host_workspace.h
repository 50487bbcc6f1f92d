// The workspace for host buffers. Links read and write them directly, and combines run at once.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "gloo_rocm/engine/workspace.h"
#include "gloo_rocm/reduce/cpu.h"

namespace gloo_rocm {

/// Defined here so that the executor can inline it: a small call takes a few hundred nanoseconds.
class HostWorkspace final : public Workspace {
 public:
  void begin(const Job& job) override {
    const std::size_t lines = job.scratch_bytes() / sizeof(Line);
    if (scratch_.size() < lines * job.tiling.lanes()) {
      scratch_ = std::vector<Line>();  // First, so that the old and the new never add up.
      scratch_.resize(lines * job.tiling.lanes());
    }
    if (sources_.size() < job.schedule->most_sources) sources_.resize(job.schedule->most_sources);
    for (int lane = 0; lane < job.tiling.lanes(); ++lane) {
      areas_[lane] = {static_cast<const std::byte*>(job.input->data()),
                      static_cast<std::byte*>(job.output->data()),
                      reinterpret_cast<std::byte*>(scratch_.data() + lane * lines)};
    }
    if (kernel_ == nullptr || type_ != job.output->type() || op_ != job.op) {
      type_ = job.output->type();
      op_ = job.op;
      kernel_ = find_cpu_kernel(type_, op_);
    }
  }

  bool prepare(const Step& /*step*/) override { return true; }

  Outgoing outgoing(const Step& step, const Schedule::Send& send) override {
    return {areas_[step.lane].source(step.slice, send.source), step.slice.bytes_of(send.source)};
  }

  Incoming incoming(const Step& step, const Schedule::Receive& receive) override {
    return {areas_[step.lane].target(step.slice, receive.target),
            step.slice.bytes_of(receive.target), receive.borrows};
  }

  void combine(const Step& step, std::span<const Incoming> received) override {
    const Areas& areas = areas_[step.lane];
    for (const Schedule::Combine& combine : step.round->combines) {
      int count = 0;
      for (const auto& [operand, lender] : combine.sources) {
        const std::byte* loan = lender >= 0 ? received[lender].loan : nullptr;
        sources_[count++] = loan != nullptr ? loan : areas.source(step.slice, operand);
      }
      std::byte* target = areas.target(step.slice, combine.target);
      const std::size_t bytes = step.slice.bytes_of(combine.target);
      if (count > 1) {
        kernel_(target, sources_.data(), count, bytes, {.divisor = count});
      } else if (target != sources_.front()) {
        std::copy_n(sources_.front(), bytes, target);
      }
    }
  }

  bool is_finished() override { return true; }
  void abandon() noexcept override {}

 private:
  struct alignas(kBlockAlignment) Line {
    std::array<std::byte, kBlockAlignment> bytes;
  };

  std::array<Areas, kMaxLanes> areas_;
  std::vector<Line> scratch_;
  std::vector<const std::byte*> sources_;
  DataType type_{};
  ReduceOp op_{};
  CpuKernel kernel_ = nullptr;
};

}  // namespace gloo_rocm
