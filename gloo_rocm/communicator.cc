#include "gloo_rocm/communicator.h"

#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <thread>
#include <utility>

#include "gloo_rocm/communicator_impl.h"
#include "gloo_rocm/sized_options.h"
#include "gloo_rocm/submit.h"
#include "support/log.h"
#include "support/text.h"
#include "support/thread.h"

namespace gloo_rocm {
namespace detail {

/// The engines of the process's live communicators.
struct EngineList {
  std::vector<std::weak_ptr<Engine>> copy() {
    const std::lock_guard lock(mutex);
    std::vector<std::weak_ptr<Engine>> all;
    for (Engine* engine : engines) all.push_back(engine->weak_from_this());
    return all;
  }

  std::mutex mutex;
  std::list<Engine*> engines;
};

namespace {

// The exit handler, for communicators that have not been destroyed. It finishes their pending
// sends, and then tells the failure detector of other ranks that this rank is leaving, not dying.
// In a forked child it finds an empty list.
void leave_groups(std::optional<int> status) noexcept try {
  const std::shared_ptr<EngineList> live = per_process<EngineList>();
  // Flushes without the lock: a pending split may make or destroy a communicator meanwhile.
  for (const std::weak_ptr<Engine>& each : live->copy()) {
    if (const std::shared_ptr<Engine> engine = each.lock()) engine->flush(status);
  }
  const std::lock_guard lock(live->mutex);
  for (const Engine* engine : live->engines) engine->connections().job()->say_goodbye();
} catch (const std::exception&) {
  return;  // Without a goodbye, the other ranks report this rank as dead.
}

// Only glibc passes a handler the exit status.
// dlclose() does not remove such a handler, so the object that has it must stay loaded.
bool add_exit_handler() {
#if defined(__GLIBC__)
  if (Dl_info own{}; ::dladdr(reinterpret_cast<void*>(&leave_groups), &own) != 0)
    ::dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  return ::on_exit([](int status, void* /*unused*/) { leave_groups(status); }, nullptr) == 0;
#else
  return std::atexit([] { leave_groups(std::nullopt); }) == 0;
#endif
}

// Libraries that pending calls need, and that have exit handlers of their own.
enum class Library : std::uint8_t { none, openssl, gpu };

// Makes leave_groups() run before the exit handler of `library`, which must be initialised already.
// Exit handlers run in reverse order of registration.
void leave_groups_before(Library library) {
  static std::array<std::atomic<bool>, 3> have_handlers;
  std::atomic<bool>& has_handler = have_handlers[static_cast<std::size_t>(library)];
  if (!has_handler.exchange(true) && !add_exit_handler()) has_handler = false;
}

}  // namespace

std::unique_ptr<CommunicatorImpl> CommunicatorImpl::start(const Options& options,
                                                          OwnRendezvous own) {
  std::unique_ptr<CommunicatorImpl> world = make_world(start_job(options, own));
  world->finish_start();
  return world;
}

std::unique_ptr<CommunicatorImpl> CommunicatorImpl::make_world(
    const std::shared_ptr<Job>& job) try {
  return std::make_unique<CommunicatorImpl>(job, job->ranks());
} catch (const std::exception&) {
  const auto [rank, size] = job->ranks().group();
  std::rethrow_exception(as_public(std::current_exception(), could_not_start(rank, size)));
}

void CommunicatorImpl::finish_start() {
  run_first_barrier();
  log(LogLevel::info, connections().ranks().own_name(), " has joined a group of ", group_.size);
}

// The barrier makes the links that small calls need, so that bad credentials and most firewalls
// show at start-up. After it, the failure detector monitors every rank.
void CommunicatorImpl::run_first_barrier(std::optional<std::chrono::milliseconds> timeout) {
  connections().job()->await_monitoring();
  submit<void>(*this, Collective::barrier, Form::start, {.timeout = timeout},
               [](CallBuilder& /*call*/) {});
}

CommunicatorImpl::CommunicatorImpl(std::shared_ptr<Job> job, RankMap ranks,
                                   std::vector<int> parent_ranks)
    : group_(ranks.group()),
      settings_(job->settings()),
      parent_ranks_(std::move(parent_ranks)),
      pending_buffers_(per_process<PendingBuffers>()),
      engine_(std::make_shared<Engine>(std::move(job), std::move(ranks))),
      live_(per_process<EngineList>()) {
  leave_groups_before(connections().job()->tls() != nullptr ? Library::openssl : Library::none);
  const std::lock_guard lock(live_->mutex);
  live_entry_ = live_->engines.insert(live_->engines.end(), engine_.get());
}

// Waits for threads that still hold the engine as they return from a wait, so that the links are
// closed here and not on one of those threads.
CommunicatorImpl::~CommunicatorImpl() {
  {
    const std::lock_guard lock(live_->mutex);
    live_->engines.erase(live_entry_);
  }
  engine_->close();
  while (engine_.use_count() > 1) std::this_thread::yield();
  engine_.reset();  // It holds mappings.
  for (const auto& [number, device] : devices_) device->close();
}

std::unique_ptr<CommunicatorImpl> CommunicatorImpl::make_part(RankMap part,
                                                              std::vector<int> ranks) const {
  return std::make_unique<CommunicatorImpl>(connections().job(), std::move(part), std::move(ranks));
}

void CommunicatorImpl::count_refusal(std::uint64_t tag, std::uint32_t taken) {
  const std::lock_guard lock(refusals_mutex_);
  if (tag == 0) engine().queue().inbox().count_refusal();
  refusals_[tag] += taken + 1;
  has_refusals_ = true;
}

std::uint32_t CommunicatorImpl::remove_refusals(std::uint64_t tag) {
  const std::lock_guard lock(refusals_mutex_);
  const auto entry = refusals_.extract(tag);
  has_refusals_ = !refusals_.empty();
  return entry ? entry.mapped() : 0;
}

Device& CommunicatorImpl::open_device(int device) {
  const std::lock_guard lock(devices_mutex_);
  auto entry = devices_.find(device);
  if (entry == devices_.end()) {
    entry = devices_.emplace(device, &device_backend().open(device)).first;
    leave_groups_before(Library::gpu);
    if (const std::shared_ptr<Fabric>& fabric = engine().connections().job()->fabric())
      fabric->prefer_gpu(pci_path_at(entry->second->bus_id()));
  }
  return *entry->second;
}

void CommunicatorImpl::await_stream(Operation& operation, int device, void* stream) {
  Device* opened = &open_device(device);
  if (operation.device == nullptr) operation.device = opened;
  operation.marks.push_back(opened->mark(stream));
}

}  // namespace detail

Communicator Communicator::from_environment() {
  return Communicator(Options{});
}

Communicator::Communicator(const Options& options)
    : Calls(detail::CommunicatorImpl::start(load_options(options), {}).release()) {}

Communicator::Communicator(Store& store, const Options& options)
    : Calls(detail::CommunicatorImpl::start(load_options(options), &store).release()) {}

Communicator::Communicator(UniqueIdBroadcast& broadcast, const Options& options)
    : Calls(detail::CommunicatorImpl::start(load_options(options), &broadcast).release()) {}

Communicator::Communicator(Communicator&& other) noexcept
    : Calls(std::exchange(other.impl_, nullptr)) {}

Communicator& Communicator::operator=(Communicator&& other) noexcept {
  const Communicator previous(std::exchange(impl_, std::exchange(other.impl_, nullptr)));
  return *this;
}

Communicator::~Communicator() {
  if (impl_ != nullptr && !impl_->engine().is_inherited()) delete impl_;
}

int Communicator::rank() const {
  return self().group().rank;
}

int Communicator::size() const {
  return self().group().size;
}

void Communicator::prepare_gpu(int gpu) {
  self().engine().require_own();
  try {
    const int count = device_backend().device_count();
    if (gpu < 0 || gpu >= count) {
      throw InvalidArgument(
          concat("prepare_gpu: the GPU is ", gpu, ", but the GPUs are 0 to ", count - 1));
    }
    if (const int bound = bind_queue(self(), gpu); bound != gpu)
      throw InvalidArgument(concat("prepare_gpu: this communicator's calls run on GPU ", bound));
  } catch (const std::exception&) {
    self().count_refusal(0);
    rethrow_as_error();
  }
  prepare_queue(self(), self().connections().timeout());
}

bool Communicator::has_enqueued_calls() {
  self().engine().require_own();
  try {
    return are_calls_enqueued(self());
  } catch (const Error&) {
    return false;
  }
}

void Communicator::synchronize() {
  self().engine().require_own();
  await_enqueued(self(), self().engine().queue().inbox().request_reports());
}

void Communicator::check() {
  self().engine().require_own();
  if (self().engine().may_have_failed()) await_enqueued(self(), 0);
}

void Communicator::skip_collective(std::uint64_t tag) {
  self().engine().require_own();
  self().count_refusal(tag);
}

void Communicator::set_leaving(bool is_leaving) {
  self().engine().require_own();
  self().engine().set_leaving(is_leaving);
}

void Communicator::abort(std::string_view reason) {
  self().engine().require_own();
  self().connections().abort(
      concat("the communicator was aborted", reason.empty() ? "" : ": ", reason));
  self().engine().queue().inbox().abort_kernels();
  self().connections().await_notice();  // The caller may exit next.
}

Communicator Communicator::shrink(const ShrinkOptions& options) {
  return Communicator(self().shrink(load_options(options, "ShrinkOptions")).release());
}

Communicator Communicator::shrink_to(std::vector<int> members, const ShrinkOptions& options) {
  return Communicator(
      self().shrink_to(std::move(members), load_options(options, "ShrinkOptions")).release());
}

Communicator Communicator::grow(int count, const GrowOptions& options) {
  return Communicator(self().grow(*this, nullptr, count, options).release());
}

Communicator Communicator::grow(Store& store, int count, const GrowOptions& options) {
  return Communicator(self().grow(*this, &store, count, options).release());
}

Communicator Communicator::join(const Options& options) {
  return Communicator(detail::CommunicatorImpl::join(load_options(options), nullptr).release());
}

Communicator Communicator::join(Store& store, const Options& options) {
  return Communicator(detail::CommunicatorImpl::join(load_options(options), &store).release());
}

const std::vector<int>& Communicator::parent_ranks() const {
  return self().parent_ranks();
}

Algorithm Communicator::last_algorithm() const {
  return self().engine().last_algorithm();
}

Statistics Communicator::statistics() const {
  self().engine().require_own();
  return self().connections().counters().statistics();
}

GroupStatus Communicator::status(std::chrono::milliseconds timeout) const try {
  self().engine().require_own();
  return self().connections().survey(checked_status_timeout(timeout));
} catch (const std::exception&) {
  rethrow_as_error();
}

}  // namespace gloo_rocm
