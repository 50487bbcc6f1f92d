#include "rccl/rank.h"

#include <array>
#include <bit>
#include <random>
#include <utility>

#include "rccl/errors.h"
#include "rccl/gpu.h"

namespace gloo_rocm::rccl {
namespace {

// By handle. It is never destroyed: at exit, the core ends the communicators that are left.
Table<std::shared_ptr<Rank>>& ranks() {
  static auto& all = *new Table<std::shared_ptr<Rank>>;
  return all;
}

// A logical clock: the highest upper half of any seniority that this process has seen.
std::atomic<std::uint64_t> last_generation = 0;

}  // namespace

Rank::Rank(Config config, std::optional<int> gpu)
    : config_(std::move(config)), gpu_(gpu), architecture_(gpu ? gpus()->architecture(*gpu) : "") {}

DataType Rank::type_of(ncclDataType_t type) const {
  const bool has_fnuz = architecture_.starts_with("gfx94");
  switch (type) {
    case ncclInt8: return DataType::int8;
    case ncclUint8: return DataType::uint8;
    case ncclInt32: return DataType::int32;
    case ncclUint32: return DataType::uint32;
    case ncclInt64: return DataType::int64;
    case ncclUint64: return DataType::uint64;
    case ncclFloat16: return DataType::float16;
    case ncclFloat32: return DataType::float32;
    case ncclFloat64: return DataType::float64;
    case ncclBfloat16: return DataType::bfloat16;
    case ncclFloat8e4m3: return has_fnuz ? DataType::float8_e4m3_fnuz : DataType::float8_e4m3;
    case ncclFloat8e5m2: return has_fnuz ? DataType::float8_e5m2_fnuz : DataType::float8_e5m2;
    default: throw InvalidArgument(concat(static_cast<int>(type), " is not an ncclDataType_t"));
  }
}

void Rank::join(const GroupId& id, int rank, int size) {
  Options options = start_options();
  options.rank = rank;
  options.size = size;
  options.name = config_.name;
  options.store = fixed_store();
  if (options.store && id.bytes() == GroupId::Bytes{}) return adopt(Communicator(options));
  const auto start = std::make_shared<PendingCommunicator>(id, options);
  {
    const std::lock_guard lock(mutex_);
    start_ = start;
    if (are_jobs_cancelled_) start->cancel();
  }
  adopt(start->take());
}

// A thread that has several ranks could not make their first calls if those waited for each other.
// So the GPUs are prepared now, if all ranks have one.
void Rank::adopt(Communicator made) {
  {
    const std::lock_guard lock(mutex_);
    comm_ = std::move(made);
    if (are_jobs_cancelled_) abort_comm();
  }
  std::array<std::uint64_t, 2> most{(last_generation + 1) << 32 | std::random_device()(),
                                    gpu_ && is_usable(*gpu_) ? 0U : 1U};
  comm_->allreduce(std::span(most), ReduceOp::max);
  const auto [seniority, is_any_without_gpu] = most;
  seniority_ = seniority;
  for (std::uint64_t seen = last_generation; seen < seniority >> 32;)
    last_generation.compare_exchange_weak(seen, seniority >> 32);
  if (is_any_without_gpu == 0) comm_->prepare_gpu(*gpu_);
  were_on_device_ = std::vector<std::atomic<bool>>(2 * comm_->size() + 1);
  for (std::atomic<bool>& each : were_on_device_) each = is_any_without_gpu == 0;
  is_ready_ = true;
}

Communicator& Rank::comm() {
  if (is_ready_) return *comm_;
  const std::lock_guard lock(mutex_);
  if (job_error_) std::rethrow_exception(job_error_);
  throw UsageError(
      "the communicator has not started yet. End the group that makes it, and if it is not "
      "blocking, wait until ncclCommGetAsyncError gives ncclSuccess");
}

Communicator& Rank::comm_for_calls() {
  Communicator& ready = comm();
  if (is_revoked_) throw UsageError("the communicator has been aborted or revoked");
  if (is_finalized_) throw UsageError("the communicator has been finalized");
  if (is_in_progress())
    throw UsageError("the communicator is busy until ncclCommGetAsyncError gives ncclSuccess");
  return ready;
}

void* Rank::side_stream() {
  const std::lock_guard lock(mutex_);
  if (!side_stream_) side_stream_ = gpus()->make_stream(*gpu_);
  return side_stream_.get();
}

// A graph may still use a smaller area, so none is freed. Their sizes are powers of two.
std::byte* Rank::scratch(void* stream, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  auto area = scratch_.lower_bound({stream, bytes});
  if (area == scratch_.end() || area->first.first != stream) {
    const std::size_t size = std::bit_ceil(bytes);
    area = scratch_.emplace(std::pair(stream, size), gpus()->allocate(*gpu_, size)).first;
  }
  return static_cast<std::byte*>(area->second.get());
}

std::shared_future<void> Rank::begin_job(std::shared_future<void> end) {
  const std::lock_guard lock(mutex_);
  ++jobs_;
  return std::exchange(last_job_, std::move(end));
}

void Rank::end_job(const std::exception_ptr& error) {
  const std::lock_guard lock(mutex_);
  if (!job_error_) job_error_ = error;
  --jobs_;
}

std::shared_future<void> Rank::last_job() {
  const std::lock_guard lock(mutex_);
  return last_job_;
}

void Rank::check() {
  if (const std::lock_guard lock(mutex_); job_error_) std::rethrow_exception(job_error_);
  if (!is_ready_ || is_revoked_) return;
  try {
    comm_->check();
  } catch (const Error&) {
    if (!is_revoked_) throw;
  }
}

void Rank::finalize() {
  is_finalized_ = true;
  comm().synchronize();
}

// An abort from here on may end the calls before the wait begins, and must still be reported.
void Rank::drain() {
  const bool has_calls = is_ready_ && comm_->has_enqueued_calls();
  is_finalized_ = true;
  if (has_calls) comm_->synchronize();
}

// Programs also abort a communicator just to free it. The other ranks may then still be in a call
// whose part this rank has done, so they hear of an abort only if this rank is in a call itself.
//
// No call is missed: a Use counts itself and then reads the flag, and this does the opposite.
void Rank::revoke(bool cancels_jobs) {
  is_revoked_ = true;
  const std::lock_guard lock(mutex_);
  are_jobs_cancelled_ |= cancels_jobs;
  if (cancels_jobs && start_) start_->cancel();
  if (comm_ && (uses_ > 0 || (cancels_jobs && has_jobs()) || comm_->has_enqueued_calls()))
    abort_comm();
}

void Rank::abort_comm() {
  comm_->abort("the program has aborted or revoked it");
}

Rank::Use::Use(std::shared_ptr<Rank> rank) : rank_(std::move(rank)) {
  ++rank_->uses_;
  try {
    rank_->comm_for_calls();
  } catch (const std::exception&) {
    --rank_->uses_;
    throw;
  }
}

Rank::Use::~Use() {
  if (rank_) --rank_->uses_;
}

ncclComm_t add_handle(std::shared_ptr<Rank> rank) {
  const auto handle = make_handle<ncclComm_t>();
  ranks().add(number_of(handle), std::move(rank));
  return handle;
}

std::shared_ptr<Rank> rank_of(ncclComm_t handle) {
  if (auto rank = ranks().find(number_of(handle))) return *std::move(rank);
  throw InvalidArgument(handle == nullptr ? "the communicator is null"
                                          : "the communicator has been destroyed or aborted, or "
                                            "another library has made it");
}

bool remove_handle(ncclComm_t handle) {
  return ranks().remove(number_of(handle)).has_value();
}

}  // namespace gloo_rocm::rccl
