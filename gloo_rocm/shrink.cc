// The calls of Rank that go on after a failure.

#include <algorithm>
#include <utility>

#include "gloo_rocm/mesh/election.h"
#include "gloo_rocm/rank.h"
#include "rendezvous/failure.h"
#include "support/log.h"
#include "support/text.h"

namespace gloo_rocm::detail {
namespace {

template <class... Parts>
[[noreturn]] void refuse_shrink(const Parts&... parts) {
  throw InvalidArgument(concat("shrink: ", parts...));
}

}  // namespace

template <class Shrink>
std::unique_ptr<Rank> Rank::shrink_once(const CallOptions& options, Shrink shrink) {
  if (options.timeout && options.timeout->count() <= 0)
    refuse_shrink("the timeout must be positive, not ", options.timeout->count(), " ms");
  if (options.algorithm != Algorithm::automatic) refuse_shrink("no algorithm applies");
  if (has_shrunk_.exchange(true))
    refuse_shrink("this communicator has been shrunk; shrink the one that came of it");
  try {
    mesh().abort("the communicator is being shrunk");
    std::unique_ptr<Rank> survivor = shrink();
    log(LogLevel::info, mesh().name(group_.rank), " of ", group_.size, " goes on as rank ",
        survivor->group_.rank, " of ", survivor->group_.size);
    return survivor;
  } catch (const std::exception&) {
    has_shrunk_ = false;
    std::rethrow_exception(
        as_public(std::current_exception(), concat("shrink failed on rank ", group_.rank)));
  }
}

std::unique_ptr<Rank> Rank::shrink(const CallOptions& options) {
  return shrink_once(options, [&] {
    const std::vector<int> members = elect_survivors(*mesh().switchboard(), mesh().directory(),
                                                     options.timeout.value_or(timeout()));
    if (!std::ranges::binary_search(members, group_.rank)) {
      throw Failure(Failure::Kind::peer,
                    concat("the group has gone on without it, with ", describe_ranks(members)),
                    group_.rank);
    }
    std::unique_ptr<Rank> survivor = make_part(std::string(kShrunk), members);
    // A member may have died since. Ranks that do not find out here do so at their next call, and
    // then shrink this same group.
    try {
      survivor->greet_all(options);
      return survivor;
    } catch (const PeerError&) {
      return survivor->shrink(options);
    } catch (const TimeoutError&) {
      return survivor->shrink(options);
    }
  });
}

std::unique_ptr<Rank> Rank::shrink_to(std::span<const int> members, const CallOptions& options) {
  std::vector<int> ranks(members.begin(), members.end());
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
  return shrink_once(options, [&] {
    std::unique_ptr<Rank> survivor = make_part(concat(kShrunk, ":", digest), ranks);
    survivor->greet_all(options);
    return survivor;
  });
}

}  // namespace gloo_rocm::detail
