#include <algorithm>
#include <optional>

#include "gloo_rocm/core/settings.h"
#include "gloo_rocm/error.h"
#include "gloo_rocm/mpi.h"
#include "gloo_rocm/mpi/calls.h"
#include "gloo_rocm/mpi/mpi_store.h"
#include "gloo_rocm/sized_options.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;

// How long a rank that has failed waits for the others to close the store with it.
constexpr milliseconds kLastWord = std::chrono::seconds(5);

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

std::string context_of(const Settings& settings) {
  return could_not_start(settings.rank, settings.size);
}

template <class Step>
void run_step(const Settings& settings, Step step) {
  try {
    step();
  } catch (const Error&) {
    std::rethrow_exception(as_public(std::current_exception(), context_of(settings)));
  }
}

// What this rank's `error` means for the others.
Failure to_failure(const Error& error, const Settings& settings) {
  std::string cause = error.what();
  if (const std::string own = context_of(settings) + ": "; cause.starts_with(own)) {
    cause.erase(0, own.size());
  }
  if (dynamic_cast<const TimeoutError*>(&error)) return {Failure::Kind::timeout, cause};
  if (dynamic_cast<const MismatchError*>(&error)) return {Failure::Kind::mismatch, cause};
  const auto* peer = dynamic_cast<const PeerError*>(&error);
  return {Failure::Kind::peer, cause, peer != nullptr ? peer->rank() : settings.rank};
}

Communicator meet_in(MpiStore& store, const Options& options, const Settings& settings) {
  try {
    return {store, options};
  } catch (const Error& error) {
    const std::optional<Failure> hearsay = store.failure();
    try {
      if (!hearsay) store.report(to_failure(error, settings));
      store.close(std::min(settings.timeout, kLastWord));
    } catch (const Error&) {
      // The first failure is the one to throw.
    }
    if (hearsay) hearsay->raise(context_of(settings));
    // That class promises that the other ranks have heard nothing.
    if (dynamic_cast<const InvalidArgument*>(&error)) {
      throw Error(concat(context_of(settings), ": ", error.what()));
    }
    throw;
  }
}

}  // namespace

Communicator from_mpi(MPI_Comm comm, const Options& options) {
  require_usable(comm);
  const Options placed = place_in(comm, load_options(options));
  // A bad setting is refused here, before the other ranks have heard from this one.
  const Settings settings = resolve_settings(placed);

  std::optional<MpiStore> store;
  run_step(settings, [&] { store.emplace(comm, settings.timeout); });
  Communicator communicator = meet_in(*store, placed, settings);
  run_step(settings, [&] { store->close(settings.timeout); });
  if (store->failure()) store->failure()->raise(context_of(settings));
  return communicator;
}

}  // namespace gloo_rocm
