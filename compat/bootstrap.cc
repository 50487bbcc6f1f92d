#include "compat/bootstrap.h"

#include <utility>

namespace gloo::compat {
namespace {

using Stage = Bootstrap::Stage;

// The first byte of what rank 0 publishes.
constexpr char kUniqueId = 'I';
constexpr char kFailure = 'F';

// Gloo's stores take each key once, and a wait that times out is an error to them, or never ends.
// So they carry one value, the group's unique id, as a broadcast would.
class CallbackBroadcast final : public gloo_rocm::UniqueIdBroadcast {
 public:
  // The id is fetched first, so that a thread which is left waiting for it holds no socket.
  CallbackBroadcast(const gloo_rocm::Options& options, const BootstrapCallbacks& callbacks,
                    std::atomic<Stage>& stage)
      : callbacks_(callbacks), stage_(stage), must_publish_(options.rank == 0 && options.size > 1) {
    if (options.rank != 0) receive();
    Stage before = Stage::fetching;
    stage_.compare_exchange_strong(before, Stage::joining);
  }

  void publish(const std::string& bytes, std::chrono::milliseconds /*timeout*/) override {
    send(kUniqueId, bytes);
  }

  std::string fetch(std::chrono::milliseconds /*timeout*/) override { return unique_id_; }

  void poll() override {
    if (stage_ == Stage::abandoned) throw gloo_rocm::Error(kIsClosed);
  }

  /// Does nothing after the first time.
  void send(char kind, const std::string& text) {
    if (!std::exchange(must_publish_, false)) return;
    const std::string value = kind + text;
    callbacks_.publish({value.begin(), value.end()});
  }

 private:
  void receive() {
    std::vector<char> value;
    try {
      value = callbacks_.fetch();
    } catch (const std::exception& error) {
      throw IoException(
          MakeString("rank 0 has not published the group's unique id: ", error.what()));
    }
    if (value.size() < 2)
      throw IoException("the store has lost the unique id that rank 0 published");
    unique_id_.assign(value.begin() + 1, value.end());
    if (value[0] == kFailure) throw IoException("rank 0 failed: " + unique_id_);
  }

  const BootstrapCallbacks& callbacks_;
  std::atomic<Stage>& stage_;
  bool must_publish_;
  std::string unique_id_;
};

std::unique_ptr<Communicators> make_communicators(const gloo_rocm::Options& options,
                                                  const BootstrapCallbacks& callbacks,
                                                  std::atomic<Stage>& stage) try {
  CallbackBroadcast broadcast(options, callbacks, stage);
  if (stage == Stage::abandoned) return nullptr;
  try {
    return std::make_unique<Communicators>(broadcast, options);
  } catch (const gloo_rocm::Error& error) {
    broadcast.send(kFailure, error.what());  // The other ranks may be waiting with no timeout.
    throw;
  }
} catch (const std::exception& error) {
  throw IoException(
      MakeString("connectFullMesh failed on rank ", *options.rank, ": ", error.what()));
}

}  // namespace

Bootstrap::Bootstrap(gloo_rocm::Options options, BootstrapCallbacks callbacks, bool is_deferred) {
  std::packaged_task task(
      [options = std::move(options), callbacks = std::move(callbacks), stage = stage_]() mutable {
        // The future keeps this function, and must not keep the store.
        return make_communicators(options, std::exchange(callbacks, {}), *stage);
      });
  communicators_ = task.get_future();
  if (is_deferred) {
    thread_ = std::thread(std::move(task));
  } else {
    task();
  }
}

// Nothing can interrupt a store's wait. A thread that is detached there ends when the wait returns.
Bootstrap::~Bootstrap() {
  if (!thread_.joinable()) return;
  if (communicators_.valid()) communicators_.wait_for(std::chrono::seconds(1));
  const bool has_ended =
      !communicators_.valid() ||
      communicators_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  const bool is_in_store = stage_->exchange(Stage::abandoned) == Stage::fetching && !has_ended;
  is_in_store ? thread_.detach() : thread_.join();
}

}  // namespace gloo::compat
