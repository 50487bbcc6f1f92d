// The calls of CommunicatorImpl that go on after a failure.

#include <algorithm>
#include <utility>

#include "gloo_rocm/communicator_impl.h"
#include "gloo_rocm/mesh/election.h"
#include "gloo_rocm/plan/patterns.h"
#include "support/log.h"
#include "support/remote_error.h"
#include "support/text.h"

namespace gloo_rocm::detail {
namespace {

template <class... Parts>
[[noreturn]] void refuse_shrink(const Parts&... parts) {
  throw InvalidArgument(concat("shrink: ", parts...));
}

}  // namespace

template <class Shrink>
std::unique_ptr<CommunicatorImpl> CommunicatorImpl::shrink_once(const ShrinkOptions& options,
                                                                Shrink shrink) {
  require_own();
  const std::chrono::milliseconds timeout =
      timeout_of(options, [](const auto&... parts) { refuse_shrink(parts...); });
  if (has_shrunk_.exchange(true))
    refuse_shrink("this communicator has been shrunk; shrink the one that came of it");
  try {
    std::unique_ptr<CommunicatorImpl> survivor = shrink(timeout);
    log(LogLevel::info, mesh().name(group_.rank), " of ", group_.size, " goes on as rank ",
        survivor->group_.rank, " of ", survivor->group_.size);
    return survivor;
  } catch (const std::exception&) {
    has_shrunk_ = false;
    std::rethrow_exception(
        as_public(std::current_exception(), concat("shrink failed on rank ", group_.rank)));
  }
}

std::unique_ptr<CommunicatorImpl> CommunicatorImpl::survive(const std::string& branch,
                                                            const std::vector<int>& members) const {
  std::vector<int> left_out;
  for (int rank = 0; rank < group_.size; ++rank) {
    if (!std::ranges::binary_search(members, rank))
      left_out.push_back(mesh().directory().job_rank(rank));
  }
  Switchboard& switchboard = *mesh().switchboard();
  if (const ServiceThread::Lock lock = switchboard.thread().lock();
      switchboard.lifelines() != nullptr)
    switchboard.lifelines()->pass_over(left_out);
  return make_part(branch, members);
}

// A member may die after it has been elected. Ranks that do not find out here do so at their next
// call, and then shrink that same group.
std::unique_ptr<CommunicatorImpl> CommunicatorImpl::shrink(const ShrinkOptions& options) {
  return shrink_once(options, [this](std::chrono::milliseconds timeout) {
    std::unique_ptr<CommunicatorImpl> survivor;
    std::vector<int> ranks_here = everyone(group_);
    for (int fruitless = 0;;) {
      const CommunicatorImpl& last = survivor ? *survivor : *this;
      try {
        const Mesh& mesh = last.mesh();
        const std::vector<int> members =
            elect_survivors(*mesh.switchboard(), mesh.directory(), timeout, mesh.abort_to_shrink());
        const bool is_member = std::ranges::binary_search(members, last.group_.rank);
        fruitless = std::ssize(members) == last.group_.size ? fruitless + 1 : 0;
        std::vector<int> members_here;
        for (const int rank : members) members_here.push_back(ranks_here[rank]);
        if (!is_member)
          throw ExcludedError("the group has gone on without it, with " +
                              describe_ranks(members_here));
        survivor = last.survive(std::string(kShrunk), members);
        survivor->parent_ranks_ = ranks_here = members_here;
      } catch (const Failure& failure) {
        throw PeerError(ranks_here.at(failure.culprit()), failure.what());
      }
      // If all are alive and it still fails, two of them cannot reach each other.
      try {
        survivor->greet_all();
        return survivor;
      } catch (const PeerError& error) {
        if (fruitless > 1) throw PeerError(ranks_here.at(error.rank()), error.what());
      } catch (const TimeoutError&) {
        if (fruitless > 1) throw;
      }
    }
  });
}

std::unique_ptr<CommunicatorImpl> CommunicatorImpl::shrink_to(std::vector<int> ranks,
                                                              const ShrinkOptions& options) {
  std::ranges::sort(ranks);
  if (!std::ranges::binary_search(ranks, group_.rank))
    refuse_shrink("the members must include this rank, ", group_.rank);
  for (const int rank : {ranks.front(), ranks.back()}) {
    if (rank < 0 || rank >= group_.size)
      refuse_shrink("a member is ", rank, ", but the ranks are 0 to ", group_.size - 1);
  }
  if (const auto twice = std::ranges::adjacent_find(ranks); twice != ranks.end())
    refuse_shrink("rank ", *twice, " is listed twice");

  // Ranks with different lists must not take each other for members. This is FNV-1a.
  std::uint64_t digest = 0xcbf29ce484222325U;
  for (const int rank : ranks)
    digest = (digest ^ static_cast<std::uint64_t>(rank)) * 0x100000001b3U;
  return shrink_once(options, [&](std::chrono::milliseconds timeout) {
    const std::string branch = concat(kShrunk, ":", digest);
    mesh().abort_to_shrink();
    await_members(*mesh().switchboard(), mesh().directory(),
                  concat(mesh().directory().path(), "/", branch), ranks, timeout);
    std::unique_ptr<CommunicatorImpl> survivor = survive(branch, ranks);
    survivor->greet_all();
    return survivor;
  });
}

}  // namespace gloo_rocm::detail
