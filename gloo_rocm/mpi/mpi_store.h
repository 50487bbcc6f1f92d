// A store for the ranks of an MPI communicator. Each holds a copy and tells the others its changes.
//
// No rank could serve the others, since each may leave MPI once it has set or read the invitation.
// For the same reason rank 0's first set(), the invitation, returns only when all ranks have it.
// Any other change travels during later calls, close() at the latest: waiting for ranks that have
// gone on to wait for this one would be a deadlock.
#pragma once

#include <mpi.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "gloo_rocm/mpi/channel.h"
#include "gloo_rocm/store.h"
#include "support/remote_error.h"

namespace gloo_rocm {

class MpiStore : public Store {
 public:
  /// Collective. `timeout` bounds the wait for the other ranks, here and in set().
  MpiStore(MPI_Comm comm, std::chrono::milliseconds timeout);

  void set(const std::string& key, const std::string& value) override;
  std::string get(const std::string& key) override;
  bool wait(const std::string& key, std::chrono::milliseconds timeout) override;
  void remove(const std::string& key) override;

  /// Tells the other ranks that the group cannot start. Their wait() then throws Error, so a rank
  /// that comes too late to hear it from rank 0 does not wait out its timeout.
  void report(const Failure& failure);

  /// What another rank has reported, as far as this one has heard.
  const std::optional<Failure>& failure() const { return failure_; }

  /// Collective, and the last call. Throws TimeoutError.
  void close(std::chrono::milliseconds timeout) { channel_.close(timeout); }

 private:
  struct Entry {
    // A Lamport clock and the writer's rank. The greatest wins, so all copies end up alike.
    std::pair<std::uint64_t, int> version;
    std::optional<std::string> value;
  };

  void change(const std::string& key, const std::optional<std::string>& value);
  void apply(std::string message);

  std::chrono::milliseconds timeout_;
  bool has_invited_ = false;
  std::uint64_t clock_ = 0;
  std::map<std::string, Entry> entries_;
  std::optional<Failure> failure_;
  MpiChannel channel_;
};

}  // namespace gloo_rocm
