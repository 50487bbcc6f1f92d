#include "compat/start.h"

#include <map>
#include <utility>

namespace gloo::compat {
namespace {

using Stage = Start::Stage;

// The first byte of what rank 0 publishes.
constexpr char kInvitation = 'I';
constexpr char kFailure = 'F';

// Gloo's stores take each key once, and a wait that times out is an error to them, or never ends.
// All that ranks must share is the first value that rank 0 sets, its invitation. Other keys serve
// only to find two ranks with one number before rank 0 has come, and stay here.
class InvitationStore final : public gloo_rocm::Store {
 public:
  InvitationStore(const gloo_rocm::Options& options, const Meeting& meeting,
                  std::atomic<Stage>& stage)
      : meeting_(meeting), stage_(stage), must_publish_(options.rank == 0 && options.size > 1) {
    if (options.rank != 0) fetch();
    Stage before = Stage::fetching;
    stage_.compare_exchange_strong(before, Stage::joining);
  }

  void set(const std::string& key, const std::string& value) override {
    own_[key] = value;
    publish(kInvitation, value);
  }

  std::string get(const std::string& key) override {
    return own_.contains(key) ? own_[key] : invitation_;
  }

  bool wait(const std::string& key, std::chrono::milliseconds /*timeout*/) override {
    if (stage_ == Stage::abandoned) throw gloo_rocm::Error(kIsClosed);
    return !get(key).empty();
  }

  /// Does nothing after the first time.
  void publish(char kind, const std::string& text) {
    if (!std::exchange(must_publish_, false)) return;
    const std::string value = kind + text;
    meeting_.publish({value.begin(), value.end()});
  }

 private:
  void fetch() {
    std::vector<char> value;
    try {
      value = meeting_.fetch();
    } catch (const std::exception& error) {
      throw IoException(MakeString("no invitation has come from rank 0: ", error.what()));
    }
    if (value.size() < 2) throw IoException("the store has lost the invitation of rank 0");
    invitation_.assign(value.begin() + 1, value.end());
    if (value[0] == kFailure) throw IoException("rank 0 failed: " + invitation_);
  }

  const Meeting& meeting_;
  std::atomic<Stage>& stage_;
  bool must_publish_;
  std::string invitation_;
  std::map<std::string, std::string> own_;
};

std::unique_ptr<Group> form_group(const gloo_rocm::Options& options, const Meeting& meeting,
                                  std::atomic<Stage>& stage) try {
  InvitationStore store(options, meeting, stage);
  if (stage == Stage::abandoned) return nullptr;
  try {
    return std::make_unique<Group>(store, options);
  } catch (const gloo_rocm::Error& error) {
    store.publish(kFailure, error.what());  // The others may be waiting with no timeout.
    throw;
  }
} catch (const std::exception& error) {
  throw IoException(
      MakeString("connectFullMesh failed on rank ", *options.rank, ": ", error.what()));
}

}  // namespace

Start::Start(gloo_rocm::Options options, Meeting meeting, bool is_deferred) {
  std::packaged_task task(
      [options = std::move(options), meeting = std::move(meeting), stage = stage_]() mutable {
        // The future keeps this function, and must not keep the store.
        return form_group(options, std::exchange(meeting, {}), *stage);
      });
  group_ = task.get_future();
  if (is_deferred) {
    thread_ = std::thread(std::move(task));
  } else {
    task();
  }
}

// Nothing can interrupt a store's wait. A thread that is left in one ends as soon as that returns.
Start::~Start() {
  if (!thread_.joinable()) return;
  if (group_.valid()) group_.wait_for(std::chrono::seconds(1));
  const bool has_ended =
      !group_.valid() || group_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  const bool is_in_store = stage_->exchange(Stage::abandoned) == Stage::fetching && !has_ended;
  is_in_store ? thread_.detach() : thread_.join();
}

}  // namespace gloo::compat
