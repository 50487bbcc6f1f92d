// The ranks of an MPI communicator meet by broadcasting rank 0's unique ID.
//
// No call blocks inside MPI, so every wait has a deadline. MPI's failures become exceptions, and
// never end the process.

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "gloo_rocm/error.h"
#include "gloo_rocm/mpi.h"
#include "gloo_rocm/sized_options.h"
#include "support/deadline.h"
#include "support/parse.h"
#include "support/remote_error.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;
using namespace std::chrono_literals;

void check_mpi(const char* function, int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING + 1> words{};
  int length = 0;
  if (MPI_Error_string(code, words.data(), &length) != MPI_SUCCESS) {
    throw Error(concat(function, " failed with code ", code));
  }
  throw Error(concat(function, " failed: ", words.data()));
}

// While it exists, a failure on the caller's communicator is returned and not handled. So is a
// failure on MPI_COMM_WORLD or MPI_COMM_SELF, where MPI may report that of a request. Other threads
// share those two, so it must last for only one call that does not block.
class ReturnErrors {
 public:
  explicit ReturnErrors(MPI_Comm comm) {
    saved_.reserve(3);
    for (MPI_Comm each : {comm, MPI_COMM_WORLD, MPI_COMM_SELF}) {
      MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
      if (MPI_Comm_get_errhandler(each, &handler) != MPI_SUCCESS) continue;
      saved_.emplace_back(each, handler);
      MPI_Comm_set_errhandler(each, MPI_ERRORS_RETURN);
    }
  }

  // Backwards, since `comm` may be one of the other two.
  ~ReturnErrors() {
    for (; !saved_.empty(); saved_.pop_back()) {
      auto& [comm, handler] = saved_.back();
      MPI_Comm_set_errhandler(comm, handler);
      MPI_Errhandler_free(&handler);
    }
  }

 private:
  // Otherwise one thread could save, and later restore, the handler that another has just set.
  static inline std::mutex one_at_a_time;
  std::lock_guard<std::mutex> lock_{one_at_a_time};
  std::vector<std::pair<MPI_Comm, MPI_Errhandler>> saved_;
};

class MpiBroadcast final : public UniqueIdBroadcast {
 public:
  MpiBroadcast(MPI_Comm comm, int rank, int size) : comm_(comm), rank_(rank), size_(size) {}

  // MPI cannot cancel a collective, and a late rank may yet complete it. So its memory stays for
  // good, on a list that shows a leak checker that this is meant.
  ~MpiBroadcast() override {
    static std::atomic<Buffers*> abandoned = nullptr;
    if (buffers_->request == MPI_REQUEST_NULL) return;
    Buffers* kept = buffers_.release();
    kept->next_abandoned = abandoned.exchange(kept);
  }

  bool has_called_mpi() const { return has_called_mpi_; }

  void publish(const std::string& bytes, milliseconds timeout) override {
    share(bytes, /*has_failed=*/false, timeout);
  }

  std::string fetch(milliseconds timeout) override {
    return share("", /*has_failed=*/false, timeout);
  }

  void abandon(const std::string& cause, milliseconds timeout) noexcept override try {
    share(cause, /*has_failed=*/true, std::min<milliseconds>(timeout, 5s));
  } catch (const std::exception&) {
    return;  // This rank's own error is the one to throw.
  }

 private:
  // What MPI may read or write until the request is complete.
  struct Buffers {
    MPI_Request request = MPI_REQUEST_NULL;
    int first_failed = 0;
    int length = 0;
    std::string bytes;
    Buffers* next_abandoned = nullptr;
  };

  // Returns the bytes of rank 0, or throws those of the lowest rank that has failed.
  std::string share(const std::string& bytes, bool has_failed, milliseconds timeout) {
    has_called_mpi_ = true;
    Buffers& buffers = *buffers_ = {MPI_REQUEST_NULL, has_failed ? rank_ : size_,
                                    static_cast<int>(bytes.size()), bytes};
    run("MPI_Iallreduce", timeout, [&] {
      return MPI_Iallreduce(MPI_IN_PLACE, &buffers.first_failed, 1, MPI_INT, MPI_MIN, comm_,
                            &buffers.request);
    });
    const int root = buffers.first_failed % size_;
    run("MPI_Ibcast", timeout,
        [&] { return MPI_Ibcast(&buffers.length, 1, MPI_INT, root, comm_, &buffers.request); });
    buffers.bytes.resize(buffers.length);
    run("MPI_Ibcast", timeout, [&] {
      return MPI_Ibcast(buffers.bytes.data(), buffers.length, MPI_BYTE, root, comm_,
                        &buffers.request);
    });
    if (buffers.first_failed < size_)
      throw PeerError(root, concat("rank ", root, " failed: ", buffers.bytes));
    return buffers.bytes;
  }

  // MPI offers nothing to sleep on. A step of its protocols takes several calls, so they come in
  // bursts, with pauses that leave the core to ranks that share it.
  template <class Start>
  void run(const char* function, milliseconds timeout, Start start) {
    constexpr int kBurst = 16;
    const Deadline deadline = Deadline::after(timeout);
    {
      const ReturnErrors return_errors(comm_);
      check_mpi(function, start());
    }
    for (Clock::duration pause = 10us;; pause = std::min<Clock::duration>(2 * pause, 1ms)) {
      for (int call = 0, is_done = 0; call < kBurst; ++call) {
        const ReturnErrors return_errors(comm_);
        check_mpi(function, MPI_Test(&buffers_->request, &is_done, MPI_STATUS_IGNORE));
        if (is_done != 0) return;
      }
      if (deadline.has_passed()) {
        throw TimeoutError(concat("not every rank of the MPI communicator called from_mpi within ",
                                  describe(timeout)));
      }
      sleep_for(pause, deadline);
    }
  }

  MPI_Comm comm_;
  int rank_;
  int size_;
  bool has_called_mpi_ = false;
  std::unique_ptr<Buffers> buffers_ = std::make_unique<Buffers>();
};

// MPI would end the process for most of these.
void require_usable(MPI_Comm comm) {
  int flag = 0;
  check_mpi("MPI_Finalized", MPI_Finalized(&flag));
  if (flag != 0) throw InvalidArgument("from_mpi: MPI is finalised. Call it before MPI_Finalize.");
  check_mpi("MPI_Initialized", MPI_Initialized(&flag));
  if (flag == 0) throw InvalidArgument("from_mpi: MPI is not initialised. Call MPI_Init first.");
  if (comm == MPI_COMM_NULL) {
    throw InvalidArgument("from_mpi: the communicator is MPI_COMM_NULL, which has no ranks.");
  }
  check_mpi("MPI_Comm_test_inter", MPI_Comm_test_inter(comm, &flag));
  if (flag != 0) {
    throw InvalidArgument(
        "from_mpi: the communicator is an intercommunicator. Make one group of its two with "
        "MPI_Intercomm_merge.");
  }
}

void take(std::optional<int>& option, const char* name, int value) {
  if (option && *option != value) {
    refuse(name, concat(*option), concat(value, ", as in the MPI communicator, or no value"));
  }
  option = value;
}

Options place_in(MPI_Comm comm, Options options) {
  int rank = 0;
  int size = 0;
  check_mpi("MPI_Comm_rank", MPI_Comm_rank(comm, &rank));
  check_mpi("MPI_Comm_size", MPI_Comm_size(comm, &size));
  take(options.rank, "Options::rank", rank);
  take(options.size, "Options::size", size);
  // MPI has brought these ranks together, even if several launchers have started them.
  options.job = "";
  return options;
}

}  // namespace

Communicator from_mpi(MPI_Comm comm, const Options& options) {
  require_usable(comm);
  const Options placed = place_in(comm, load_options(options));
  MpiBroadcast broadcast(comm, *placed.rank, *placed.size);
  try {
    return {broadcast, placed};
  } catch (const InvalidArgument& error) {
    // That class promises that the other ranks have heard nothing.
    if (!broadcast.has_called_mpi()) throw;
    throw Error(concat(could_not_start(*placed.rank, *placed.size), ": ", error.what()));
  }
}

}  // namespace gloo_rocm
