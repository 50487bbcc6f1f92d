// The functions that make, describe and end communicators.

#include <algorithm>
#include <bit>
#include <chrono>
#include <numeric>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "rccl/gpu.h"
#include "rccl/group.h"
#include "support/destroy.h"

namespace gloo_rocm::rccl {
namespace {

// A job that cannot be cancelled, such as a shrink, then ends in the background.
constexpr std::chrono::seconds kTimeForCancelledJob{5};

GroupId group_id_of(const ncclUniqueId& id) {
  return GroupId(std::bit_cast<GroupId::Bytes>(id));
}

ncclUniqueId make_unique_id() {
  return std::bit_cast<ncclUniqueId>(GroupId::create(start_options()).bytes());
}

// A function that fails leaves the program no handle.
ncclComm_t& cleared(ncclComm_t* newcomm) {
  return required(newcomm, "the place for the new communicator") = nullptr;
}

void check_size(int size) {
  if (size < 1 || size > tools::kMaxRanks) {
    throw InvalidArgument(
        concat("the number of ranks is ", size, ", but must be 1 to ", tools::kMaxRanks));
  }
}

void check_rank(const char* name, int rank, int size) {
  if (rank < 0 || rank >= size)
    throw InvalidArgument(concat(name, " is ", rank, ", but the ranks are 0 to ", size - 1));
}

Job make_start(ncclComm_t& newcomm, const GroupId& id, int rank, int size, const Config& config,
               std::optional<int> gpu) {
  check_size(size);
  check_rank("the rank", rank, size);
  Job job{{}, config.is_blocking};
  job.add_child(newcomm, config, gpu);
  job.run = [child = job.child, id, rank, size] { child->join(id, rank, size); };
  return job;
}

ncclResult_t init_rank(ncclComm_t* newcomm, const ncclUniqueId& id, int rank, int size,
                       const ncclConfig_t* config) {
  ncclComm_t& place = cleared(newcomm);
  return submit(
      make_start(place, group_id_of(id), rank, size, Config().with(config), current_gpu()));
}

// Submits `make(parent, child)`. Without a `newcomm` there is no child.
template <class Make>
ncclResult_t derive(std::shared_ptr<Rank> parent, ncclComm_t* newcomm, const ncclConfig_t* given,
                    Make make) {
  const Config config = parent->config().with(given);
  Job job{{}, parent->config().is_blocking, std::move(parent)};
  if (newcomm != nullptr) job.add_child(*newcomm, config, job.parent->gpu());
  job.run = [from = job.parent, child = job.child, make] { make(*from, child.get()); };
  return submit(std::move(job));
}

std::vector<int> all_ranks_but(const Communicator& comm, std::span<const int> excluded) {
  for (const int rank : excluded) check_rank("an excluded rank", rank, comm.size());
  const std::set<int> left_out(excluded.begin(), excluded.end());
  if (left_out.contains(comm.rank()))
    throw InvalidArgument(concat("rank ", comm.rank(), " is excluded, so it must not call this"));
  std::vector<int> members(comm.size());
  std::iota(members.begin(), members.end(), 0);
  std::erase_if(members, [&](int rank) { return left_out.contains(rank); });
  return members;
}

// A revoked communicator may have failed, but a copy of it has not.
Communicator split(Rank& parent, bool was_revoked, int color, int key) {
  Communicator& comm = parent.comm();
  if (!was_revoked) return comm.split(color, key, parent.options());
  return comm.shrink_to(all_ranks_but(comm, {}), {.keeps_parent = true}).split(color, key);
}

// The members that have no ID have zeros, and the others all have the same.
void grow(Rank& parent, Rank& child, GroupId::Bytes id, int size) {
  Communicator& comm = parent.comm();
  comm.allreduce(std::span(id), ReduceOp::bit_or, parent.options());
  if (id == GroupId::Bytes{}) throw UsageError("no member has passed the unique ID");
  child.join(GroupId(id), comm.rank(), size);
}

}  // namespace
}  // namespace gloo_rocm::rccl

using namespace gloo_rocm;        // NOLINT(google-build-using-namespace)
using namespace gloo_rocm::rccl;  // NOLINT(google-build-using-namespace)

ncclResult_t ncclGetVersion(int* version) {
  return guard(__func__, [&] { required(version, "version") = NCCL_VERSION_CODE; });
}

// With NCCL_COMM_ID every process makes the same ID, which is all zeros.
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return guard(__func__, [&] {
    ncclUniqueId& result = required(id, "the place for the ID");
    result = fixed_store() ? ncclUniqueId{} : make_unique_id();
  });
}

ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId* id) {
  return guard(__func__, [&] {
    ncclUniqueId& result = required(id, "the place for the ID");
    rank_of(comm)->comm();
    result = make_unique_id();
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId id, int rank) {
  return guard_submission(__func__, [&] { return init_rank(comm, id, rank, nranks, nullptr); });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return guard_submission(__func__, [&] { return init_rank(comm, id, rank, nranks, config); });
}

// The ranks of a start form a tree, so one ID is enough for any number of them.
ncclResult_t ncclCommInitRankScalable(ncclComm_t* newcomm, int nranks, int myrank, int count,
                                      ncclUniqueId* ids, ncclConfig_t* config) {
  return guard_submission(__func__, [&] {
    cleared(newcomm);
    if (count < 1 || count > nranks)
      throw InvalidArgument(concat("there are ", count, " IDs for ", nranks, " ranks"));
    const GroupId first = group_id_of(required(ids, "the array of IDs"));
    for (const ncclUniqueId& other : std::span(ids, count)) {
      if (group_id_of(other).bytes() != first.bytes()) group_id_of(other).discard();
    }
    return init_rank(newcomm, ids[0], myrank, nranks, config);
  });
}

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int ndev, const int* devlist) {
  return guard_submission(__func__, [&] {
    check_size(ndev);
    std::fill_n(&required(comms, "the array of communicators"), ndev, nullptr);
    std::vector<std::optional<int>> devices(ndev);
    for (int rank = 0; rank < ndev && gpus() != nullptr; ++rank) {
      const int gpu = devlist != nullptr ? devlist[rank] : rank;
      if (const int count = gpus()->device_count(); gpu < 0 || gpu >= count) {
        throw InvalidArgument(
            concat("rank ", rank, " is to use GPU ", gpu, ", but the GPUs are 0 to ", count - 1));
      }
      devices[rank] = gpu;
    }
    const GroupId id = GroupId::create(start_options());
    const Config config = Config().with(nullptr);
    start_group();
    try {
      for (int rank = 0; rank < ndev; ++rank)
        submit(make_start(comms[rank], id, rank, ndev, config, devices[rank]));
    } catch (const std::exception&) {
      spoil_group(std::current_exception());
    }
    return end_group();
  });
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* newcomm,
                           ncclConfig_t* config) {
  return guard_submission(__func__, [&] {
    cleared(newcomm);
    std::shared_ptr<Rank> rank = rank_of(comm);
    rank->comm();
    // By the time the job runs, an abort may have revoked the parent on this rank alone.
    const bool was_revoked = rank->is_revoked();
    static_assert(NCCL_SPLIT_NOCOLOR == kNoColor);
    return derive(std::move(rank), color == kNoColor ? nullptr : newcomm, config,
                  [was_revoked, color, key](Rank& parent, Rank* child) {
                    Communicator part = split(parent, was_revoked, color, key);
                    if (child != nullptr) child->adopt(std::move(part));
                  });
  });
}

ncclResult_t ncclCommShrink(ncclComm_t comm, int* excluded, int count, ncclComm_t* newcomm,
                            ncclConfig_t* config, int flags) {
  return guard_submission(__func__, [&] {
    cleared(newcomm);
    std::shared_ptr<Rank> rank = rank_of(comm);
    if (count < 0) throw InvalidArgument(concat("the number of excluded ranks is ", count));
    if (count > 0) required(excluded, "the list of excluded ranks");
    if (flags != NCCL_SHRINK_DEFAULT && flags != NCCL_SHRINK_ABORT)
      throw InvalidArgument(concat("the flags are ", flags, ", but must be 0 or 1"));
    const std::vector<int> members = all_ranks_but(rank->comm(), std::span(excluded, count));
    return derive(std::move(rank), newcomm, config, [members, flags](Rank& parent, Rank* child) {
      if (flags == NCCL_SHRINK_ABORT) parent.revoke(/*cancels_jobs=*/false);
      child->adopt(parent.comm().shrink_to(members, {.keeps_parent = true}));
    });
  });
}

ncclResult_t ncclCommGrow(ncclComm_t comm, int nranks, const ncclUniqueId* id, int rank,
                          ncclComm_t* newcomm, ncclConfig_t* config) {
  return guard_submission(__func__, [&] {
    cleared(newcomm);
    if (comm == nullptr)
      return init_rank(newcomm, required(id, "a newcomer's ID"), rank, nranks, config);
    std::shared_ptr<Rank> member = rank_of(comm);
    const Communicator& old = member->comm_for_calls();
    check_size(nranks);
    if (nranks <= old.size())
      throw InvalidArgument(concat("a group of ", old.size(), " cannot grow to ", nranks));
    if (rank != -1 && rank != old.rank())
      throw InvalidArgument(concat("a member keeps its rank, so it passes -1 and not ", rank));
    const GroupId::Bytes bytes = id != nullptr ? group_id_of(*id).bytes() : GroupId::Bytes{};
    return derive(std::move(member), newcomm, config, [bytes, nranks](Rank& parent, Rank* child) {
      grow(parent, *child, bytes, nranks);
    });
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return guard_submission(__func__, [&] {
    std::shared_ptr<Rank> rank = rank_of(comm);
    if (rank->is_revoked()) return ncclSuccess;  // It has no calls left.
    rank->comm_for_calls();
    return derive(std::move(rank), nullptr, nullptr,
                  [](Rank& parent, Rank* /*child*/) { parent.finalize(); });
  });
}

// The core's destructor would cancel the receives that are still waiting. The handle lasts until
// they have ended, so that a watchdog can abort them.
ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return guard_submission(__func__, [&] {
    Job job{.run = {}, .parent = rank_of(comm)};
    job.run = [comm, rank = job.parent] {
      const Owned<ncclComm, remove_handle> handle(comm);
      rank->drain();
    };
    return submit(std::move(job));
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return guard(__func__, [&] {
    const std::shared_ptr<Rank> rank = rank_of(comm);
    remove_handle(comm);
    rank->revoke(/*cancels_jobs=*/true);
    if (const std::shared_future<void> job = rank->last_job(); job.valid())
      job.wait_for(kTimeForCancelledJob);
  });
}

ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags) {
  return guard(__func__, [&] {
    if (flags != NCCL_REVOKE_DEFAULT)
      throw InvalidArgument(concat("the flags are ", flags, ", but must be 0"));
    const std::shared_ptr<Rank> rank = rank_of(comm);
    rank->comm();
    rank->revoke(/*cancels_jobs=*/false);
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  const char* function = __func__;
  return guard(function, [&] {
    ncclResult_t& result = required(error, "the place for the result");
    const std::shared_ptr<Rank> rank = rank_of(comm);
    result = rank->is_in_progress() ? ncclInProgress : guard(function, [&] { rank->check(); });
  });
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  return guard(__func__, [&] { required(count, "count") = rank_of(comm)->comm().size(); });
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return guard(__func__, [&] { required(rank, "rank") = rank_of(comm)->comm().rank(); });
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return guard(__func__, [&] { required(device, "device") = rank_of(comm)->gpu().value_or(-1); });
}

// PyTorch adds this to its dumps. RCCL gives it C++ linkage.
[[gnu::visibility("default")]] ncclResult_t ncclCommDump(
    ncclComm_t comm, std::unordered_map<std::string, std::string>& dump) {
  return guard(__func__, [&] {
    const std::shared_ptr<Rank> rank = rank_of(comm);
    dump["library"] = concat("gloo_rocm ", version());
    try {
      dump["rank"] = concat(rank->comm().rank());
      dump["nRanks"] = concat(rank->comm().size());
      rank->check();
    } catch (const Error& error) {
      dump["error"] = error.what();
    }
  });
}
