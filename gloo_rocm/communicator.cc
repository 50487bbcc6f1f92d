#include "gloo_rocm/communicator.h"

#include <atomic>
#include <map>
#include <utility>

#include "gloo_rocm/arguments.h"
#include "gloo_rocm/engine/engine.h"
#include "gloo_rocm/hip/backend.h"
#include "gloo_rocm/settings.h"
#include "rendezvous/stores/store_url.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

std::unique_ptr<Mesh> meet_in_named_store(Settings settings, const Options& options) {
  const StoreUrl url = resolve_store(options);
  // Nobody outside this host can find such a job, so nobody outside needs to reach it.
  Listening& listening = settings.listening;
  if (const auto loopback = loopback_address(url); loopback && !listening.are_named) {
    listening.addresses = {loopback->with_port(0)};
  }
  // Rank 0 may start last, and must still find its store's port free.
  if (const auto* served = std::get_if<TcpStoreUrl>(&url)) listening.ports.reserved = served->port;
  std::unique_ptr<Store> store = open_store(url, settings.rank, settings.timeout);
  return std::make_unique<Mesh>(settings,
                                MeetingPlace{*store, describe(url), [&] { store.reset(); }});
}

std::unique_ptr<Mesh> meet(const Settings& settings, const Options& options, Store* own_store) {
  const std::string context =
      concat("rank ", settings.rank, " of ", settings.size, " could not start");
  try {
    if (settings.size == 1) return std::make_unique<Mesh>(settings);
    if (own_store == nullptr) return meet_in_named_store(settings, options);
    return std::make_unique<Mesh>(settings, MeetingPlace{*own_store, "the store", {}});
  } catch (const Failure& failure) {
    failure.raise(context);
  } catch (const InvalidArgument&) {
    throw;
  } catch (const TimeoutError& error) {
    throw TimeoutError(concat(context, ": ", error.what()));
  } catch (const MismatchError& error) {
    throw MismatchError(concat(context, ": ", error.what()));
  } catch (const std::exception& error) {
    throw Error(concat(context, ": ", error.what()));
  }
}

// Holds a flag for the length of a call.
class Exclusive {
 public:
  explicit Exclusive(std::atomic<bool>& is_busy) : is_busy_(is_busy) {
    if (is_busy.exchange(true, std::memory_order_acquire)) {
      throw InvalidArgument("a communicator runs one call at a time, and another thread is in one");
    }
  }
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;
  ~Exclusive() { is_busy_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool>& is_busy_;
};

}  // namespace

class Communicator::State {
 public:
  State(const Options& options, Store* own_store)
      : State(resolve_settings(options), options, own_store) {}

  const Engine& engine() const { return engine_; }

  template <class Check>
  void run(const ConstBuffer& input, const Buffer& output, const CallOptions& options,
           Check check) {
    const Exclusive exclusive(is_busy_);
    engine_.count_call();
    const Signature signature = check();
    // An empty buffer is on no GPU in particular, and needs none.
    const bool needs_device = output.is_on_device() && output.count() > 0;
    Workspace* device =
        needs_device ? &workspace_for(signature.collective, input, output) : nullptr;
    engine_.run(signature, input, output, device, options.timeout.value_or(timeout_));
  }

 private:
  State(const Settings& settings, const Options& options, Store* own_store)
      : timeout_(settings.timeout), engine_(meet(settings, options, own_store), settings.ordered) {}

  Workspace& workspace_for(Collective collective, const ConstBuffer& input, const Buffer& output) {
    const DeviceBackend& backend = device_backend();
    const int device = backend.device_of(output);
    const int input_device = input.data() == output.data() ? device : backend.device_of(input);
    if (input_device != device) {
      throw InvalidArgument(concat(name_of(collective), ": the input is on GPU ", input_device,
                                   ", but the output is on GPU ", device));
    }
    std::unique_ptr<Workspace>& workspace = workspaces_[device];
    if (!workspace) workspace = backend.make_workspace(device);
    return *workspace;
  }

  std::chrono::milliseconds timeout_;
  std::atomic<bool> is_busy_ = false;
  std::map<int, std::unique_ptr<Workspace>> workspaces_;  // By GPU.
  Engine engine_;
};

Communicator Communicator::from_environment() {
  return Communicator(Options{});
}

Communicator::Communicator(const Options& options)
    : state_(std::make_unique<State>(options, nullptr)) {}

Communicator::Communicator(Store& store, const Options& options)
    : state_(std::make_unique<State>(options, &store)) {}

Communicator::Communicator(Communicator&& other) noexcept = default;
Communicator& Communicator::operator=(Communicator&& other) noexcept = default;
Communicator::~Communicator() = default;

Communicator::State& Communicator::state() const {
  if (!state_) throw InvalidArgument("this communicator has been moved from");
  return *state_;
}

int Communicator::rank() const {
  return state().engine().group().rank;
}

int Communicator::size() const {
  return state().engine().group().size;
}

Algorithm Communicator::last_algorithm() const {
  return state().engine().last_algorithm();
}

void Communicator::allreduce(const Buffer& data, ReduceOp op, const CallOptions& options) {
  allreduce(data, data, op, options);
}

void Communicator::allreduce(const ConstBuffer& input, const Buffer& output, ReduceOp op,
                             const CallOptions& options) {
  state().run(input, output, options, [&] { return check_allreduce(input, output, op, options); });
}

void Communicator::broadcast(const Buffer& data, int root, const CallOptions& options) {
  broadcast(data, data, root, options);
}

void Communicator::broadcast(const ConstBuffer& input, const Buffer& output, int root,
                             const CallOptions& options) {
  const Group group = state().engine().group();
  const ConstBuffer source = group.rank == root ? input : ConstBuffer(output);
  state().run(source, output, options,
              [&] { return check_broadcast(source, output, root, group, options); });
}

}  // namespace gloo_rocm
