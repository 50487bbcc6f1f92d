#include "gloo_rocm/communicator_impl.h"

#include <thread>
#include <utility>

#include "gloo_rocm/submit.h"
#include "support/log.h"
#include "support/thread.h"

namespace gloo_rocm::detail {

std::unique_ptr<CommunicatorImpl> CommunicatorImpl::join(const Options& options,
                                                         OwnRendezvous own) {
  const std::shared_ptr<Job> job = start_job(options, own);
  const auto [rank, size] = job->ranks().group();
  std::unique_ptr<CommunicatorImpl> world;
  try {
    world = std::make_unique<CommunicatorImpl>(job, job->ranks());
  } catch (const std::exception&) {
    std::rethrow_exception(as_public(std::current_exception(), could_not_start(rank, size)));
  }
  world->run_first_barrier();
  log(LogLevel::info, job->ranks().own_name(), " has joined a group of ", size);
  return world;
}

// The barrier makes the links that small calls need, so that bad credentials and most firewalls
// show at start-up. After it, the failure detector monitors every rank.
void CommunicatorImpl::run_first_barrier() {
  connections().job()->await_monitoring();
  submit<void>(*this, Collective::barrier, Form::start, {}, [](CallBuilder& /*call*/) {});
}

CommunicatorImpl::CommunicatorImpl(std::shared_ptr<Job> job, RankMap ranks)
    : group_(ranks.group()),
      settings_(job->settings()),
      pending_buffers_(per_process<PendingBuffers>()),
      engine_(std::make_shared<Engine>(std::move(job), std::move(ranks))),
      at_exit_(std::in_place, *engine_) {}

// Waits for threads that still hold the engine as they return from a wait, so that the links are
// closed here and not on one of those threads.
CommunicatorImpl::~CommunicatorImpl() {
  at_exit_.reset();
  engine_->close();
  while (engine_.use_count() > 1) std::this_thread::yield();
}

std::unique_ptr<CommunicatorImpl> CommunicatorImpl::make_part(const std::string& name,
                                                              const std::vector<int>& ranks) const {
  auto part = std::make_unique<CommunicatorImpl>(connections().job(),
                                                 connections().ranks().subgroup(name, ranks));
  part->parent_ranks_ = ranks;
  return part;
}

void CommunicatorImpl::refuse_inherited() {
  throw InvalidArgument("a forked child cannot use its parent's communicator; make a new one");
}

void CommunicatorImpl::count_refusals(std::uint64_t tag, std::uint32_t count) {
  const std::lock_guard lock(refusals_mutex_);
  refusals_[tag] += count;
  has_refusals_ = true;
}

std::uint32_t CommunicatorImpl::remove_refusals(std::uint64_t tag) {
  const std::lock_guard lock(refusals_mutex_);
  const auto entry = refusals_.extract(tag);
  has_refusals_ = !refusals_.empty();
  return entry ? entry.mapped() : 0;
}

void CommunicatorImpl::await_stream(Operation& operation, int device, void* stream) {
  std::unique_lock lock(devices_mutex_);
  std::shared_ptr<Device>& opened = devices_[device];
  if (!opened) {
    opened = device_backend().open(device);
    AtExit::run_before(AtExit::Library::gpu);
  }
  lock.unlock();
  if (!operation.device) operation.device = opened;
  operation.marks.push_back(opened->mark(stream));
}

}  // namespace gloo_rocm::detail
