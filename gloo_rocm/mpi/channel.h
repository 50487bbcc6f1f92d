// Messages from one rank to all others, on a private duplicate of an MPI communicator.
//
// No call blocks inside MPI, so every wait has a deadline. MPI moves data only while it is being
// called: a message advances only while both of its ranks are in a call of this class.
#pragma once

#include <mpi.h>

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "support/deadline.h"

namespace gloo_rocm {

class MpiChannel {
 public:
  /// Gets each whole message. Those of one rank come in the order in which it posted them.
  using Reader = std::function<void(std::string message)>;

  /// Collective. Throws TimeoutError unless all ranks of `parent` call it within `timeout`.
  MpiChannel(MPI_Comm parent, std::chrono::milliseconds timeout, Reader reader);
  MpiChannel(const MpiChannel&) = delete;
  MpiChannel& operator=(const MpiChannel&) = delete;

  /// Unless close() has returned, it leaves to MPI all that MPI may still use.
  ~MpiChannel();

  int rank() const { return rank_; }

  /// Starts sending to all other ranks.
  void post(std::string message);

  /// Sends and reads at least once, and then until `is_done` (true) or the deadline (false).
  bool run_until(const std::function<bool()>& is_done, Deadline deadline);

  /// Returns once all ranks have taken all that this one has posted. Throws TimeoutError.
  void flush(std::chrono::milliseconds timeout);

  /// Collective. Frees the duplicate once no message is on its way. Throws TimeoutError.
  void close(std::chrono::milliseconds timeout);

 private:
  struct Lent;
  struct Abandon {
    void operator()(Lent* lent) const noexcept;
  };

  void start_receives();
  void finish_transfers();

  int rank_ = 0;
  int size_ = 1;
  Reader reader_;
  std::unique_ptr<Lent, Abandon> lent_;
};

}  // namespace gloo_rocm
