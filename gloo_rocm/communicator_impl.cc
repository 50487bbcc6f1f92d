#include "gloo_rocm/communicator_impl.h"

#include <thread>
#include <utility>

#include "gloo_rocm/submit.h"
#include "rendezvous/stores/store_url.h"
#include "support/log.h"
#include "support/thread.h"

namespace gloo_rocm::detail {
namespace {

Directory meet_in_named_store(Switchboard& switchboard, const Options& options,
                              std::atomic<bool>& has_refused) {
  const Settings& settings = switchboard.settings();
  const StoreUrl url = resolve_store(options);
  // Nobody outside this host can find such a job, so nobody outside needs to reach it.
  Listening listening = settings.listening;
  const std::optional<Endpoint> loopback = loopback_address(url);
  if (loopback && !listening.are_named) listening.addresses = {loopback->with_port(0)};
  JobKey key = JobKey::of_secret(settings.credentials.secret);
  if (const auto* served = std::get_if<TcpStoreUrl>(&url)) {
    // Rank 0 may start last, and must still find its store's port free.
    listening.ports.reserved = served->port;
    if (key.source == KeySource::none && !settings.trusts_network)
      key = find_default_key(settings.launcher_key, loopback);
  }
  std::unique_ptr<Store> store =
      open_store(url, settings.rank, settings.timeout, {key, settings.job, &has_refused});
  return switchboard.assemble(
      listening, {*store, describe(url), [&] { store.reset(); }, /*has_url=*/true}, key.seal);
}

// What else may explain a start that has timed out, or whose ranks do not fit together.
std::string background_of_start(const Settings& settings, bool has_refused) {
  return concat(has_refused ? ". The store has turned away a caller with another key or of another "
                              "job. If that was a rank, its own error says what to do"
                            : "",
                settings.launcher_doubt.empty() ? "" : ". On this rank, ", settings.launcher_doubt);
}

std::unique_ptr<CommunicatorImpl> meet(const Settings& settings, const Options& options,
                                       Store* own_store) {
  std::atomic<bool> has_refused = false;
  try {
    const auto switchboard = std::make_shared<Switchboard>(settings);
    Directory directory =
        settings.size == 1 ? Switchboard::alone()
        : own_store == nullptr
            ? meet_in_named_store(*switchboard, options, has_refused)
            : switchboard->assemble(settings.listening, {*own_store, "the store", {}},
                                    Seal(settings.credentials.secret));
    return std::make_unique<CommunicatorImpl>(switchboard, std::move(directory));
  } catch (const InvalidArgument&) {
    throw;
  } catch (const TimeoutError& error) {
    // The store's own, which is in whole sentences.
    throw TimeoutError(
        concat(could_not_start(settings.rank, settings.size), ": ", error.what(),
               settings.launcher_doubt.empty() ? "" : " On this rank, ", settings.launcher_doubt),
        error.ranks());
  } catch (const std::exception&) {
    std::rethrow_exception(as_public(std::current_exception(),
                                     could_not_start(settings.rank, settings.size),
                                     [&] { return background_of_start(settings, has_refused); }));
  }
}

}  // namespace

std::unique_ptr<CommunicatorImpl> CommunicatorImpl::join(const Options& options, Store* own_store) {
  std::unique_ptr<CommunicatorImpl> rank = meet(resolve_settings(options), options, own_store);
  rank->greet_all();
  log(LogLevel::info, rank->mesh().name(rank->group_.rank), " has joined a group of ",
      rank->group_.size);
  return rank;
}

// This makes the links that small calls need, so that bad credentials and most firewalls show now.
// After it, every rank is watched by another.
void CommunicatorImpl::greet_all() {
  Switchboard& switchboard = *mesh().switchboard();
  if (ServiceThread::Lock lock = switchboard.thread().lock(); switchboard.lifelines() != nullptr)
    switchboard.lifelines()->await_one(lock);
  submit<void>(*this, Collective::barrier, Form::start, {}, [](CallBuilder& /*call*/) {});
}

CommunicatorImpl::CommunicatorImpl(std::shared_ptr<Switchboard> switchboard, Directory directory)
    : group_(directory.group()),
      settings_(switchboard->settings()),
      pending_buffers_(per_process<PendingBuffers>()),
      engine_(std::make_shared<Engine>(std::move(switchboard), std::move(directory))),
      exit_duty_(std::in_place, *engine_) {}

// A thread that is just returning from a wait must not be the one to close the links.
CommunicatorImpl::~CommunicatorImpl() {
  exit_duty_.reset();
  engine_->close();
  while (engine_.use_count() > 1) std::this_thread::yield();
}

std::unique_ptr<CommunicatorImpl> CommunicatorImpl::make_part(const std::string& branch,
                                                              const std::vector<int>& ranks) const {
  auto part = std::make_unique<CommunicatorImpl>(mesh().switchboard(),
                                                 mesh().directory().part(branch, ranks));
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
    ExitDuty::come_before(ExitDuty::Library::gpu);
  }
  lock.unlock();
  if (!operation.device) operation.device = opened;
  operation.marks.push_back(opened->mark(stream));
}

}  // namespace gloo_rocm::detail
