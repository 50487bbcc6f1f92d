#include "gloo_rocm/engine/path_negotiation.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {
namespace {

// A window lasts as long as its communicator. Programs with hundreds of communicators must not run
// out of GPU memory for them, so the later ones go through the host.
constexpr int kMostWindowsPerRank = 8;

}  // namespace

const Task* PathNegotiation::begin(const CollectiveCall& call) {
  call_ = &call;
  path_ = GpuPath::small_pinned;
  const CallTraits& traits = call.traits;
  most_rails_ = most_rails(traits, connections_.topology());
  const int size = connections_.group().size;
  const bool is_small = traits.bytes <= small_pinned_round_bytes(size) / size;
  // In a pairwise call a rank knows only its own shares, so it must ask whether all are small.
  if (traits.is_pairwise()) return ask(Question::is_small, {is_small});
  return is_small ? nullptr : try_best();
}

const Task* PathNegotiation::next() {
  const bool is_yes = answers_[0] != 0;
  switch (question_) {
    case Question::is_small: return is_yes ? nullptr : try_best();
    case Question::may_share:
      may_use_windows_ = is_yes;
      return is_yes ? try_to_reserve() : try_large_pinned();
    case Question::is_reserved:
      return is_yes && answers_[1] == -answers_[2] ? continue_setup() : try_large_pinned();
    case Question::setup: queue_.end_setup_stage(); return continue_setup();
    case Question::large_pinned_leases: break;
  }
  if (is_yes) path_ = GpuPath::large_pinned;
  return nullptr;
}

bool PathNegotiation::is_task_ready() {
  return question_ != Question::setup || queue_.prepare_setup_stage();
}

bool PathNegotiation::may_use_windows() {
  if (!may_use_windows_) {
    may_use_windows_ = std::ranges::any_of(everyone(connections_.group()), [this](int rank) {
      return possible_neighbours(connections_.ranks(), connections_.topology().hosts, rank).size() >
             1;
    });
  }
  return *may_use_windows_;
}

// A reservation holds up enqueued calls. So it is made only after this first question, which also
// shows that all ranks have arrived.
const Task* PathNegotiation::try_best() {
  if (!may_use_windows()) return try_large_pinned();
  return ask(Question::may_share, {connections_.settings().gpu_ipc});
}

// The windows have this call's data next only if all ranks have ended the same enqueued calls.
const Task* PathNegotiation::try_to_reserve() {
  const bool would_be_too_many =
      queue_.neighbourhood() == nullptr && call_->device != nullptr &&
      call_->device->count_windows() >= kMostWindowsPerRank * connections_.ranks_in_this_process();
  const std::optional<std::uint32_t> calls =
      call_->spans_gpus || would_be_too_many ? std::nullopt : queue_.try_to_reserve(call_->device);
  has_reserved_ = calls.has_value();
  const std::int64_t count = calls.value_or(0);
  return ask(Question::is_reserved, {has_reserved_, count, -count});
}

const Task* PathNegotiation::continue_setup() {
  if (const std::span<std::byte> all = queue_.setup_exchange(); !all.empty()) {
    question_ = Question::setup;
    task_ = allgather_in_place(all, connections_.group());
    return &task_;
  }
  may_use_windows_ = queue_.has_windows();
  if (!*may_use_windows_) return try_large_pinned();
  path_ = GpuPath::windows;
  return nullptr;
}

const Task* PathNegotiation::try_large_pinned() {
  release();
  if (call_->device == nullptr) return ask(Question::large_pinned_leases, {most_rails_});
  const int users = connections_.ranks_in_this_process() * connections_.topology().rails;
  while (std::ssize(pinned_leases_) < most_rails_) {
    std::shared_ptr<DeviceWorkspace> lease = call_->device->lease_large_pinned(users);
    if (!lease) break;
    pinned_leases_.push_back(std::move(lease));
  }
  return ask(Question::large_pinned_leases, {std::ssize(pinned_leases_)});
}

const Task* PathNegotiation::ask(Question question, std::array<std::int64_t, 3> own_answers) {
  question_ = question;
  answers_ = own_answers;
  const Extent answers{reinterpret_cast<std::byte*>(answers_.data()), sizeof answers_};
  task_ = {{.traits = {.bytes = answers.bytes}},
           {.type = DataType::int64, .op = ReduceOp::min},
           {{answers}, {answers}}};
  return &task_;
}

std::vector<std::shared_ptr<DeviceWorkspace>> PathNegotiation::take_workspaces() {
  if (call_->device == nullptr || path_ == GpuPath::windows) return {};
  pinned_leases_.resize(rails());
  if (path_ == GpuPath::small_pinned)
    pinned_leases_[0] =
        call_->device->lease_small_pinned(small_pinned_round_bytes(connections_.group().size));
  return std::exchange(pinned_leases_, {});
}

void PathNegotiation::release() noexcept {
  if (std::exchange(has_reserved_, false)) queue_.release();
  pinned_leases_.clear();
}

}  // namespace gloo_rocm
