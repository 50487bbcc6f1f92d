#include "gloo_rocm/mpi/channel.h"

#include <algorithm>
#include <atomic>
#include <climits>
#include <list>
#include <set>
#include <utility>

#include "gloo_rocm/error.h"
#include "gloo_rocm/mpi/calls.h"
#include "rendezvous/member.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;
using namespace std::chrono_literals;

constexpr int kTag = 0;

// MPI offers nothing to sleep on. A step of its protocols takes several calls, so they come in
// bursts, with pauses that leave the core to ranks that share it.
bool poll_until(const std::function<bool()>& is_done, Deadline deadline) {
  constexpr int kBurst = 16;
  for (Clock::duration pause = 10us;; pause = std::min<Clock::duration>(2 * pause, 1ms)) {
    for (int call = 0; call < kBurst; ++call) {
      if (is_done()) return true;
    }
    if (deadline.has_passed()) return false;
    sleep_for(pause, deadline);
  }
}

}  // namespace

struct MpiTransfer {
  int peer = 0;
  std::shared_ptr<std::string> message;
  MPI_Request request = MPI_REQUEST_NULL;
};

// The memory that MPI may read or write until its requests are complete.
struct MpiChannel::Lent {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Request collective = MPI_REQUEST_NULL;
  std::list<MpiTransfer> sends;
  std::list<MpiTransfer> receives;  // In the order of their arrival.
  Lent* next_abandoned = nullptr;
};

// MPI cannot cancel a collective, nor reliably a send, and a late rank may yet complete them. So
// their memory stays for good, on a list that shows a leak checker that this is meant.
void MpiChannel::Abandon::operator()(Lent* lent) const noexcept {
  static std::atomic<Lent*> abandoned = nullptr;
  lent->next_abandoned = abandoned.exchange(lent);
}

MpiChannel::MpiChannel(MPI_Comm parent, milliseconds timeout, Reader reader)
    : reader_(std::move(reader)), lent_(new Lent) {
  check_mpi("MPI_Comm_rank", MPI_Comm_rank(parent, &rank_));
  check_mpi("MPI_Comm_size", MPI_Comm_size(parent, &size_));
  {
    const ReturnErrors return_errors(parent);
    check_mpi("MPI_Comm_idup", MPI_Comm_idup(parent, &lent_->comm, &lent_->collective));
  }
  const auto is_made = [&] {
    const ReturnErrors return_errors(parent);
    return is_complete("MPI_Comm_idup", lent_->collective);
  };
  if (!poll_until(is_made, Deadline::after(timeout))) {
    throw TimeoutError(concat("not every rank of the MPI communicator called from_mpi within ",
                              describe(timeout)));
  }
  check_mpi("MPI_Comm_set_errhandler", MPI_Comm_set_errhandler(lent_->comm, MPI_ERRORS_RETURN));
}

MpiChannel::~MpiChannel() = default;

void MpiChannel::post(std::string message) {
  if (message.size() > INT_MAX) throw Error("an MPI message must be smaller than 2 GiB");
  const auto shared = std::make_shared<std::string>(std::move(message));
  for (int peer = 0; peer < size_; ++peer) {
    if (peer == rank_) continue;
    // A synchronous send completes only once its receive has begun, which flush() relies on.
    MpiTransfer& send = lent_->sends.emplace_back(MpiTransfer{peer, shared});
    check_mpi("MPI_Issend", MPI_Issend(shared->data(), static_cast<int>(shared->size()), MPI_BYTE,
                                       peer, kTag, lent_->comm, &send.request));
  }
}

void MpiChannel::start_receives() {
  while (true) {
    int is_there = 0;
    MPI_Status status{};
    check_mpi("MPI_Iprobe", MPI_Iprobe(MPI_ANY_SOURCE, kTag, lent_->comm, &is_there, &status));
    if (is_there == 0) return;
    int size = 0;
    check_mpi("MPI_Get_count", MPI_Get_count(&status, MPI_BYTE, &size));
    MpiTransfer& receive = lent_->receives.emplace_back(
        MpiTransfer{status.MPI_SOURCE, std::make_shared<std::string>(size, '\0')});
    check_mpi("MPI_Irecv", MPI_Irecv(receive.message->data(), size, MPI_BYTE, receive.peer, kTag,
                                     lent_->comm, &receive.request));
  }
}

void MpiChannel::finish_transfers() {
  lent_->sends.remove_if([](MpiTransfer& send) { return is_complete("MPI_Issend", send.request); });

  // A rank that has left MPI in the middle of a message holds up only its own later ones.
  std::set<int> held_up;
  std::list<MpiTransfer>& receives = lent_->receives;
  for (auto next = receives.begin(); next != receives.end();) {
    if (held_up.contains(next->peer) || !is_complete("MPI_Irecv", next->request)) {
      held_up.insert(next++->peer);
      continue;
    }
    std::string message = std::move(*next->message);
    next = receives.erase(next);
    reader_(std::move(message));
  }
}

bool MpiChannel::run_until(const std::function<bool()>& is_done, Deadline deadline) {
  const auto step = [&] {
    start_receives();
    finish_transfers();
    return is_done();
  };
  return poll_until(step, deadline);
}

void MpiChannel::flush(milliseconds timeout) {
  if (run_until([this] { return lent_->sends.empty(); }, Deadline::after(timeout))) return;
  std::set<int> silent;
  for (const MpiTransfer& send : lent_->sends) silent.insert(send.peer);
  throw TimeoutError(concat(describe_ranks({silent.begin(), silent.end()}),
                            " did not answer over MPI within ", describe(timeout)));
}

// A rank enters the barrier when its own messages have been taken, and takes those of the others
// until all have entered. So none is left unreceived.
void MpiChannel::close(milliseconds timeout) {
  const Deadline deadline = Deadline::after(timeout);
  flush(timeout);
  check_mpi("MPI_Ibarrier", MPI_Ibarrier(lent_->comm, &lent_->collective));
  const auto is_quiet = [this] {
    return is_complete("MPI_Ibarrier", lent_->collective) && lent_->receives.empty();
  };
  if (!run_until(is_quiet, deadline)) {
    throw TimeoutError(concat("not every rank finished from_mpi within ", describe(timeout)));
  }
  check_mpi("MPI_Comm_free", MPI_Comm_free(&lent_->comm));
  delete lent_.release();
}

}  // namespace gloo_rocm
