// The key-value store in which ranks find each other. Implement it to use a framework's own.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "gloo_rocm/chrono.h"
#include "gloo_rocm/export.h"

namespace gloo_rocm {

/// A map that all ranks of one group share. Keys are printable ASCII and values are any bytes. A
/// communicator uses a store only during the call that was given it, and only from that thread.
class GLOO_ROCM_API Store {
 public:
  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  virtual ~Store() = default;

  /// Gives `key` a value, replacing any other. No reader may see a part of it.
  virtual void set(const std::string& key, const std::string& value) = 0;

  /// The value of a key that wait() has found; empty if it has been removed since.
  virtual std::string get(const std::string& key) = 0;

  /// Waits until `key` has a value. Returns false if it has none after `timeout`.
  virtual bool wait(const std::string& key, std::chrono::milliseconds timeout) = 0;

  /// Forgets a key that is no longer needed. A store that cannot do so may leave it.
  virtual void remove(const std::string& /*key*/) {}
};

/// A store in this process's memory, for ranks that are threads. They all use the same object, and
/// may call it at once.
class GLOO_ROCM_API MemoryStore final : public Store {
 public:
  MemoryStore();
  ~MemoryStore() override;

  void set(const std::string& key, const std::string& value) override;
  std::string get(const std::string& key) override;
  bool wait(const std::string& key, std::chrono::milliseconds timeout) override;
  void remove(const std::string& key) override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// A part of another store, so that several groups can meet in one store at the same time. It is
/// as thread-safe as the other store.
class GLOO_ROCM_API PrefixStore final : public Store {
 public:
  /// Keeps `key` as `prefix/key` in `store`, which must outlive this object. Throws InvalidArgument
  /// unless `prefix` is printable ASCII, as keys are.
  PrefixStore(const std::string& prefix, Store& store);
  ~PrefixStore() override;

  void set(const std::string& key, const std::string& value) override;
  std::string get(const std::string& key) override;
  bool wait(const std::string& key, std::chrono::milliseconds timeout) override;
  void remove(const std::string& key) override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Opens a file://, redis:// or rediss:// URL for the program's own use, from one thread at a time.
/// Unlike the store that a communicator opens for its start, its keys never expire, and it throws
/// at once if its server cannot be reached.
GLOO_ROCM_API std::unique_ptr<Store> open_store(std::string_view url);

/// In place of a store: the caller's own way to broadcast rank 0's unique ID, a few hundred bytes,
/// as MPI_Bcast does for NCCL. Rank 0 calls publish() once, and every other rank calls fetch()
/// once, from the thread that constructs the communicator. A group of one calls neither.
class GLOO_ROCM_API UniqueIdBroadcast {
 public:
  UniqueIdBroadcast() = default;
  UniqueIdBroadcast(const UniqueIdBroadcast&) = delete;
  UniqueIdBroadcast& operator=(const UniqueIdBroadcast&) = delete;
  virtual ~UniqueIdBroadcast() = default;

  /// Each should throw if it has not succeeded within `timeout`.
  virtual void publish(const std::string& bytes, std::chrono::milliseconds timeout) = 0;
  virtual std::string fetch(std::chrono::milliseconds timeout) = 0;

  /// Called in place of the two above by a rank that has failed before it got that far. It may tell
  /// the other ranks, whose publish() or fetch() should then throw.
  virtual void abandon(const std::string& /*cause*/,
                       std::chrono::milliseconds /*timeout*/) noexcept {}

  /// Called every 50 ms after the broadcast, while this rank waits for others. It may throw to give
  /// up.
  virtual void poll() {}
};

}  // namespace gloo_rocm
