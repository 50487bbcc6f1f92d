// shrink() and shrink_to(): making a communicator of the surviving ranks after an error.

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "gloo_rocm/communicator_impl.h"
#include "gloo_rocm/plan/patterns.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/remote_error.h"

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
  engine().require_own();
  const std::chrono::milliseconds timeout =
      timeout_of(options, [](const auto&... parts) { refuse_shrink(parts...); });
  const bool is_final = !options.keeps_parent;
  if (is_final && has_shrunk_.exchange(true))
    refuse_shrink("this communicator has been shrunk; shrink the one that came of it");
  try {
    std::unique_ptr<CommunicatorImpl> survivor = shrink(timeout);
    log(LogLevel::info, connections().name(group_.rank), " of ", group_.size, " goes on as rank ",
        survivor->group_.rank, " of ", survivor->group_.size);
    return survivor;
  } catch (const std::exception&) {
    if (is_final) has_shrunk_ = false;
    std::rethrow_exception(
        as_public(std::current_exception(),
                  "shrink failed on " + connections().ranks().short_name(group_.rank)));
  }
}

void CommunicatorImpl::stop_monitoring_all_but(const std::vector<int>& members) const {
  std::vector<int> left_out;
  for (int rank = 0; rank < group_.size; ++rank) {
    if (!std::ranges::binary_search(members, rank))
      left_out.push_back(connections().ranks().job_rank(rank));
  }
  connections().job()->stop_monitoring(left_out);
}

std::unique_ptr<CommunicatorImpl> CommunicatorImpl::make_survivors(
    const std::string& choice, const std::vector<int>& members) const {
  stop_monitoring_all_but(members);
  return make_part(connections().ranks().survivors(choice, members), members);
}

// Returns the attempt. A rank asks only the lowest member, which may have left because another
// member has died.
std::uint64_t CommunicatorImpl::await_roll_call(const std::string& name,
                                                const std::vector<int>& members,
                                                std::chrono::milliseconds timeout,
                                                const std::function<bool()>& is_called_off) const {
  const RankMap& ranks = connections().ranks();
  Job& job = *connections().job();
  EventLoop::Lock lock = job.loop().lock();
  RollCall& roll_call = job.agreements().roll_call(ranks.path(), name);
  try {
    roll_call.await(job.loop(), lock, ranks, name, members, timeout, is_called_off);
  } catch (const RemoteError&) {
    const std::set<int> dead = job.dead();
    for (const int member : members) {
      if (dead.contains(ranks.job_rank(member))) throw ranks.loss_of(member);
    }
    throw;
  }
  return roll_call.attempt;
}

void CommunicatorImpl::end_roll_call(const std::string& name) const {
  Job& job = *connections().job();
  const EventLoop::Lock lock = job.loop().lock();
  job.agreements().roll_call(connections().ranks().path(), name).end_attempt();
}

// The part is no successor of this group, so a rank that has yet to make it would reject a link.
// A second roll call shows that all have made it. A rank may fail, and leave that roll call, before
// the others have heard of its end. They then find the error in the part, whose barrier throws it.
std::unique_ptr<CommunicatorImpl> CommunicatorImpl::make_beside_parent(
    const std::string& name, const std::vector<int>& members,
    std::chrono::milliseconds timeout) const {
  const RankMap& ranks = connections().ranks();
  const std::array names{"asked " + name, "made " + name};
  const std::uint64_t attempt = await_roll_call(names[0], members, timeout);
  const auto end_attempt = [this](const auto* steps) {
    for (const std::string& step : *steps) end_roll_call(step);
  };
  const std::unique_ptr<decltype(names), decltype(end_attempt)> ending(&names, end_attempt);
  if (connections().has_failed()) stop_monitoring_all_but(members);
  std::unique_ptr<CommunicatorImpl> part =
      make_part(ranks.subgroup(concat("kept.", name, ".", attempt), members), members);
  await_roll_call(names[1], members, timeout, [&part] { return part->connections().has_failed(); });
  part->run_first_barrier();
  return part;
}

std::vector<int> CommunicatorImpl::agree_on_survivors(std::chrono::milliseconds timeout) const {
  const Patience patience{timeout, timeout, connections().abort_to_shrink()};
  Job& job = *connections().job();
  EventLoop::Lock lock = job.loop().lock();
  return job.agreements().agree(lock, connections().ranks().path(), patience);
}

// A member may die after the agreement. Ranks that do not notice here notice at their next call,
// and then shrink the same new group as the ranks that are still in this loop.
std::unique_ptr<CommunicatorImpl> CommunicatorImpl::shrink(const ShrinkOptions& options) {
  if (options.keeps_parent) refuse_shrink("keeps_parent is an option of shrink_to");
  return shrink_once(options, [this](std::chrono::milliseconds timeout) {
    if (is_membership_in_doubt_) {
      throw ExcludedError(
          "it was cut off while the group was growing, and the others may have gone on in the "
          "larger group. Join that group as a newcomer, or list the members with shrink_to");
    }
    std::unique_ptr<CommunicatorImpl> survivor;
    std::vector<int> ranks_here = everyone(group_);
    for (int retries_without_loss = 0;;) {
      const CommunicatorImpl& last = survivor ? *survivor : *this;
      try {
        const std::vector<int> members = last.agree_on_survivors(timeout);
        const bool is_member = std::ranges::binary_search(members, last.group_.rank);
        retries_without_loss =
            std::ssize(members) == last.group_.size ? retries_without_loss + 1 : 0;
        std::vector<int> members_here;
        for (const int rank : members) members_here.push_back(ranks_here[rank]);
        if (!is_member)
          throw ExcludedError("the group has gone on without it, with " +
                              connections().ranks().short_names(members_here));
        survivor = last.make_survivors("", members);
        survivor->parent_ranks_ = ranks_here = members_here;
      } catch (const RemoteError& error) {
        throw PeerError(
            ranks_here.at(error.culprit()),
            concat(error.what(), ". To go on without a majority, list the members with shrink_to"));
      }
      // If all ranks are alive and the barrier still fails, two of them cannot reach each other.
      try {
        survivor->run_first_barrier();
        return survivor;
      } catch (const PeerError& error) {
        if (retries_without_loss > 1) throw PeerError(ranks_here.at(error.rank()), error.what());
      } catch (const TimeoutError&) {
        if (retries_without_loss > 1) throw;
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

  // The group's path has a hash of the list, so ranks with different lists never join each other.
  WireWriter list;
  write_ranks(list, ranks);
  const std::string name = fingerprint(list.bytes());
  return shrink_once(options, [&](std::chrono::milliseconds timeout) {
    if (options.keeps_parent) return make_beside_parent(name, ranks, timeout);
    connections().abort_to_shrink();
    const std::string attempt = concat(name, ".", await_roll_call(name, ranks, timeout));
    try {
      std::unique_ptr<CommunicatorImpl> survivor = make_survivors(attempt, ranks);
      survivor->run_first_barrier();
      return survivor;
    } catch (const std::exception&) {
      end_roll_call(name);
      throw;
    }
  });
}

}  // namespace gloo_rocm::detail
