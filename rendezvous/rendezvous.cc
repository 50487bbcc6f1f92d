#include "rendezvous/rendezvous.h"

#include <utility>

#include "support/hash.h"
#include "support/host.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

// Most jobs start sooner than this, and so cost the store nothing but the unique ID.
constexpr milliseconds kPollInterval = 500ms;

// Finds two ranks with one number where the root cannot: when both are rank 0, or when nobody is.
//
// A rank that has waited a while writes its name under its number, and then keeps looking. A killed
// job writes nothing, so if the name changes, the other rank is alive. A name of another job, or
// under another key, counts for nothing.
class DuplicateRankCheck {
 public:
  DuplicateRankCheck(Store& store, const Participant& self) : store_(store), self_(self) {}

  // A store that has restarted has lost the name, so it is written again.
  void run() {
    if (!is_written_ || !is_in_store()) store_.set(key_, encode(/*is_reply=*/false));
    is_written_ = true;
  }

  void withdraw() {
    if (std::exchange(is_written_, false)) store_.remove(key_);
  }

 private:
  std::string encode(bool is_reply) const {
    WireWriter writer;
    self_.job.write(writer.put(is_reply).put(self_.name()));
    return signer_.sign(writer.put(nonce_).bytes());
  }

  // Throws if a duplicate has replaced the name. Whichever of the two ranks notices first replies,
  // so that the other notices too and removes the key.
  bool is_in_store() {
    const std::string found = peek(store_, key_);
    if (found == encode(/*is_reply=*/false)) return true;
    if (!signer_.verify(found)) return false;
    WireReader reader(found);
    const bool is_reply = reader.get<bool>();
    const std::string other = reader.get_string();
    if (!JobId::read(reader).matches(self_.job)) return false;
    is_reply ? store_.remove(key_) : reply();
    is_written_ = false;
    throw duplicate_rank(self_.name(), other);
  }

  // Waits for the reply to be read, because this rank may be serving the store.
  void reply() {
    const std::string text = encode(/*is_reply=*/true);
    store_.set(key_, text);
    const Deadline deadline = Deadline::after(3 * kPollInterval);
    while (peek(store_, key_) == text && !deadline.has_passed()) sleep_for(20ms, deadline);
  }

  Store& store_;
  const Participant& self_;
  const std::string key_ = concat("gloo_rocm.claim.", self_.rank);
  const HmacKey signer_ = self_.key.derive(key_);
  const std::string nonce_ = random_hex(8);  // Two threads of one process have the same name.
  bool is_written_ = false;
};

// Every job publishes under one key, so that a killed job's unique ID is replaced, and a rank can
// see whose store it has come to. A root that finds another job's ID in place of its own publishes
// again under a key of its job, and so two jobs can start in one store at the same time.
class StoreRendezvous final : public Rendezvous {
 public:
  StoreRendezvous(Store& store, Participant self, std::string description, Users used_by,
                  std::function<void()> close)
      : Rendezvous(std::move(description), used_by),
        store_(store),
        self_(std::move(self)),
        close_(std::move(close)) {}

  void publish(const std::string& unique_id) override {
    published_ = unique_id;
    store_.set(published_key_, published_);
  }

  std::string fetch(milliseconds timeout) override {
    std::string found = peek(store_, kUniqueIdKey, timeout);
    if (self_.rank == 0 || UniqueId::is_for(self_, found)) return found;
    std::string moved = peek(store_, job_key_);
    return UniqueId::is_for(self_, moved) ? moved : found;
  }

  Deadline poll() override {
    if (has_left_) return Deadline::never();
    if (!next_poll_.has_passed()) return next_poll_;
    duplicates_.run();
    if (!published_.empty() && published_key_ == kUniqueIdKey) restore_unique_id();
    return next_poll_ = Deadline::after(kPollInterval);
  }

  void leave() override {
    if (std::exchange(has_left_, true)) return;
    duplicates_.withdraw();
    if (!published_.empty()) store_.remove(published_key_);
    if (close_) close_();
  }

 private:
  // The ID of a second root of this job stays, for the duplicate check to find that root.
  void restore_unique_id() {
    const std::string found = peek(store_, kUniqueIdKey);
    if (UniqueId::is_for(self_, found)) return;
    if (!found.empty()) published_key_ = job_key_;
    store_.set(published_key_, published_);
  }

  Store& store_;
  const Participant self_;
  const std::function<void()> close_;
  const std::string job_key_ = concat(kUniqueIdKey, ".", fingerprint(self_.job.name()));
  DuplicateRankCheck duplicates_{store_, self_};
  Deadline next_poll_ = Deadline::after(kPollInterval);
  std::string published_;
  std::string published_key_ = kUniqueIdKey;
  bool has_left_ = false;
};

class BroadcastRendezvous final : public Rendezvous {
 public:
  BroadcastRendezvous(UniqueIdBroadcast& broadcast, int rank, milliseconds timeout)
      : Rendezvous("the broadcast", Users::this_start),
        broadcast_(broadcast),
        timeout_(timeout),
        fetched_(rank == 0 ? "" : broadcast.fetch(timeout)) {}

  void publish(const std::string& unique_id) override { broadcast_.publish(unique_id, timeout_); }
  std::string fetch(milliseconds /*timeout*/) override { return fetched_; }

  Deadline poll() override {
    broadcast_.poll();
    return Deadline::after(50ms);
  }

 private:
  UniqueIdBroadcast& broadcast_;
  milliseconds timeout_;
  std::string fetched_;
};

}  // namespace

std::unique_ptr<Rendezvous> meet_in_store(Store& store, const Participant& self, std::string name,
                                          Rendezvous::Users users, std::function<void()> close) {
  return std::make_unique<StoreRendezvous>(store, self, std::move(name), users, std::move(close));
}

std::unique_ptr<Rendezvous> meet_by_broadcast(UniqueIdBroadcast& broadcast, int rank,
                                              milliseconds timeout) {
  return std::make_unique<BroadcastRendezvous>(broadcast, rank, timeout);
}

}  // namespace gloo_rocm
