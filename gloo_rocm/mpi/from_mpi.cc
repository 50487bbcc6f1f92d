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

// How long a rank that has failed tries to tell the others.
constexpr milliseconds kTimeToReport = 5s;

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

// Around the broadcast, the ranks hold rounds of MPI_Iallreduce, which show the lowest rank that
// has failed. Until the group has started, that is a rank's only way to tell the others.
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

  /// The failure of another rank, if this rank has heard of it without having reported its own.
  const std::optional<PeerError>& earlier_failure() const { return earlier_failure_; }

  void publish(const std::string& bytes, milliseconds timeout) override { share(bytes, timeout); }
  std::string fetch(milliseconds timeout) override { return share("", timeout); }

  void abandon(const std::string& cause, milliseconds timeout) noexcept override try {
    timeout_ = std::min({timeout, timeout_, kTimeToReport});
    synchronize(cause);
  } catch (const std::exception&) {
    return;  // This rank's own error is the one to throw.
  }

  // Rank 0 gives up first, because its error, which reaches the others by socket, is more exact.
  void poll() override {
    if (!is_over_ && buffers_->request == MPI_REQUEST_NULL) start_round(busy());
    if (!is_over_ && is_complete()) end_round(std::nullopt);
    if (earlier_failure_ && (rank_ == 0 || end_of_grace_.has_passed()))
      throw PeerError(*earlier_failure_);
  }

  /// Returns once every rank has called it. Throws PeerError if another rank has failed.
  void synchronize(const std::optional<std::string>& own_failure = std::nullopt) {
    if (!is_over_ && buffers_->request != MPI_REQUEST_NULL) {
      await();
      end_round(std::nullopt);
    }
    while (!is_over_) {
      start_round(own_failure ? rank_ : busy() + 1);
      await();
      if (buffers_->number > busy()) return;
      end_round(own_failure);
    }
    if (earlier_failure_) throw PeerError(*earlier_failure_);
  }

 private:
  // What MPI may read or write until the request is complete.
  struct Buffers {
    MPI_Request request = MPI_REQUEST_NULL;
    int number = 0;
    std::string bytes;
    Buffers* next_abandoned = nullptr;
  };

  // In a round, a rank that has failed gives its number, and a rank that is ready gives more than
  // this.
  int busy() const { return size_; }

  std::string share(const std::string& bytes, milliseconds timeout) {
    timeout_ = timeout;
    synchronize();
    return broadcast(bytes, 0);
  }

  void start_round(int status) {
    buffers_->number = status;
    start("MPI_Iallreduce", MPI_Iallreduce, MPI_IN_PLACE, &buffers_->number, 1, MPI_INT, MPI_MIN);
  }

  void end_round(const std::optional<std::string>& own_failure) {
    const int failed = buffers_->number;
    if (failed >= busy()) return;
    const std::string cause = broadcast(own_failure.value_or(""), failed);
    is_over_ = true;
    end_of_grace_ = Deadline::after(1s);
    if (!own_failure) earlier_failure_.emplace(failed, concat("rank ", failed, " failed: ", cause));
  }

  std::string broadcast(const std::string& bytes, int root) {
    buffers_->number = static_cast<int>(bytes.size());
    start("MPI_Ibcast", MPI_Ibcast, &buffers_->number, 1, MPI_INT, root);
    await();
    (buffers_->bytes = bytes).resize(buffers_->number);
    start("MPI_Ibcast", MPI_Ibcast, buffers_->bytes.data(), buffers_->number, MPI_BYTE, root);
    await();
    return buffers_->bytes;
  }

  template <class Function, class... Arguments>
  void start(const char* name, Function function, Arguments... arguments) {
    has_called_mpi_ = true;
    pending_ = name;
    const ReturnErrors return_errors(comm_);
    check(function(arguments..., comm_, &buffers_->request));
  }

  // A step of MPI's protocols takes several calls, so they come in bursts.
  bool is_complete() {
    constexpr int kBurst = 16;
    int is_done = 0;
    for (int call = 0; call < kBurst && is_done == 0; ++call) {
      const ReturnErrors return_errors(comm_);
      check(MPI_Test(&buffers_->request, &is_done, MPI_STATUS_IGNORE));
    }
    return is_done != 0;
  }

  // MPI offers nothing to sleep on. The pauses leave the core to ranks that share it.
  void await() {
    const Deadline deadline = Deadline::after(timeout_);
    for (Clock::duration pause = 10us; !is_complete();
         pause = std::min<Clock::duration>(2 * pause, 1ms)) {
      is_over_ = deadline.has_passed();
      if (is_over_) {
        throw TimeoutError(concat("not every rank of the MPI communicator called from_mpi within ",
                                  describe(timeout_)));
      }
      sleep_for(pause, deadline);
    }
  }

  void check(int code) {
    is_over_ = code != MPI_SUCCESS;
    check_mpi(pending_, code);
  }

  MPI_Comm comm_;
  int rank_;
  int size_;
  milliseconds timeout_ = kTimeToReport;
  bool has_called_mpi_ = false;
  bool is_over_ = false;  // There will be no further round.
  const char* pending_ = "";
  std::optional<PeerError> earlier_failure_;
  Deadline end_of_grace_ = Deadline::never();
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
  const std::string context = could_not_start(*placed.rank, *placed.size) + ": ";
  try {
    Communicator communicator(broadcast, placed);
    if (communicator.size() > 1) broadcast.synchronize();
    return communicator;
  } catch (const std::exception& error) {
    // InvalidArgument promises that the other ranks have heard nothing.
    if (!broadcast.has_called_mpi()) throw;
    std::string cause = explain(error);
    if (cause.starts_with(context)) cause.erase(0, context.size());
    broadcast.abandon(cause, kTimeToReport);
    if (dynamic_cast<const InvalidArgument*>(&error) != nullptr) throw Error(context + cause);
    const std::optional<PeerError>& earlier = broadcast.earlier_failure();
    if (!earlier || dynamic_cast<const PeerError*>(&error) == nullptr) throw;
    throw PeerError(earlier->rank(), context + earlier->what());
  }
}

}  // namespace gloo_rocm
