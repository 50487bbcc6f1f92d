// The workspace for host buffers. Links read and write them directly, and combines run at once.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "gloo_rocm/core/workspace.h"
#include "gloo_rocm/reduce/cpu.h"

namespace gloo_rocm {

/// Host memory that a call leases while it runs, so that idle communicators hold none. The pool is
/// thread-safe, and must outlive its leases.
class ScratchPool {
 public:
  /// The size of a lease. Only the pages that are touched cost memory.
  static constexpr std::size_t kBytes = 4 << 20;

  struct Return {
    ScratchPool* pool;
    void operator()(std::byte* memory) const noexcept;
  };
  using Lease = std::unique_ptr<std::byte, Return>;

  ScratchPool() { spare_.reserve(kMostSpare); }
  ScratchPool(const ScratchPool&) = delete;
  ScratchPool& operator=(const ScratchPool&) = delete;
  ~ScratchPool();

  /// Never waits for another call's lease, because that call may wait for this call on another
  /// rank.
  Lease lease();

 private:
  static constexpr std::size_t kMostSpare = 8;

  std::mutex mutex_;
  std::vector<std::byte*> spare_;
};

/// Defined in the header so that the executor can inline it: a small call takes well under 1 us.
class HostWorkspace final : public Workspace {
 public:
  explicit HostWorkspace(ScratchPool& pool) : pool_(pool) {}

  void begin(const ScheduledTask& task) override {
    task_ = &task;
    const std::size_t bytes = task.scratch_bytes();
    if (bytes * task.tiling.lanes() > kInlineBytes) lease_ = pool_.lease();
    std::byte* scratch = lease_ ? lease_.get() : inline_scratch_;
    for (int lane = 0; lane < task.tiling.lanes(); ++lane) scratch_[lane] = scratch + lane * bytes;
    if (sources_.size() < task.schedule->most_sources) sources_.resize(task.schedule->most_sources);
  }

  bool prepare(const Step& /*step*/) override { return true; }

  Outgoing outgoing(const Step& step, const Schedule::Send& send) override {
    const auto [data, bytes] = locate(step, send.source);
    return {data, bytes};
  }

  Incoming incoming(const Step& step, const Schedule::Receive& receive) override {
    const auto [data, bytes] = locate(step, receive.target);
    return {data, bytes,
            receive.borrows && (task_->tiling.may_lend || receive.links->limits_own_loans())};
  }

  void combine(const Step& step, std::span<const Incoming> received) override {
    const Arithmetic& arithmetic = task_->arithmetic;
    for (const Schedule::Combine& combine : step.round->combines) {
      const auto [target, bytes] = locate(step, combine.target);
      if (bytes == 0) continue;
      int count = 0;
      for (const auto& [operand, lender] : combine.sources) {
        const std::byte* loan = lender >= 0 ? received[lender].loan : nullptr;
        sources_[count++] = loan != nullptr ? loan : locate(step, operand).data;
      }
      if (arithmetic.is_copy(combine)) {
        if (target != sources_.front()) std::copy_n(sources_.front(), bytes, target);
      } else if (arithmetic.function != nullptr) {
        apply_function(*arithmetic.function, arithmetic.type, target,
                       std::span(sources_).first(count), bytes);
      } else {
        const auto [op, scaling] = arithmetic.kernel_for(combine);
        kernel_for(arithmetic.type, op)(target, sources_.data(), count, bytes, scaling);
      }
    }
  }

  bool is_finished() override {
    lease_.reset();
    return true;
  }

  void abandon() noexcept override { lease_.reset(); }

 private:
  Extent locate(const Step& step, const Operand& operand) const {
    return task_->layout->locate(operand, step.slice, scratch_[step.lane]);
  }

  CpuKernel kernel_for(DataType type, ReduceOp op) {
    if (kernel_ == nullptr || type_ != type || op_ != op) {
      type_ = type;
      op_ = op;
      kernel_ = find_cpu_kernel(type, op);
    }
    return kernel_;
  }

  ScratchPool& pool_;
  const ScheduledTask* task_ = nullptr;
  ScratchPool::Lease lease_{nullptr, {&pool_}};
  std::array<std::byte*, kMaxLanes> scratch_{};
  std::vector<const std::byte*> sources_;
  DataType type_{};
  ReduceOp op_{};
  CpuKernel kernel_ = nullptr;

  // The scratch of small calls, which thus avoid the pool's lock. alignas would over-align the
  // whole engine, and glibc's heap fragments when such objects are freed and allocated in turn.
  static constexpr std::size_t kInlineBytes = 16 << 10;
  std::array<std::byte, kInlineBytes + kBlockAlignment> inline_memory_;
  std::byte* const inline_scratch_ =
      inline_memory_.data() + -reinterpret_cast<std::uintptr_t>(&inline_memory_) % kBlockAlignment;
};

}  // namespace gloo_rocm
