// The sockets and the clock behind one Agreement.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "control/connector.h"
#include "gloo_rocm/core/rank_map.h"
#include "gloo_rocm/fault/agreement.h"

namespace gloo_rocm {

/// Everything here needs the event loop's lock.
class AgreementDriver final : public Handler, private Agreement::Owner {
 public:
  struct Hooks {
    std::function<AcceptorState(const Proposal&)> vote;  ///< As in Agreement::Owner.
    std::function<void(const std::vector<int>& ranks, const WireWriter& notice)> notify;
  };

  /// `ranks` and `acceptor` must outlive the driver.
  AgreementDriver(EventLoop& loop, const RankMap& ranks, AcceptorState& acceptor, Hooks hooks);

  /// Blocks, and returns the members in ascending order. They need not include this rank. Throws
  /// RemoteError if this rank cannot reach a quorum.
  std::vector<int> agree(EventLoop::Lock& lock, Patience patience);

  /// For passing on an event. What the event makes due is done soon after.
  Agreement& agreement() {
    wake();
    return agreement_;
  }

 private:
  void send(int rank, const AgreementRequest& request, std::chrono::milliseconds timeout) override;
  void cancel(int rank) override { attempts_.erase(rank); }
  void announce(const std::vector<int>& ranks, const Proposal& decision, bool is_relayed) override;
  void announce(const std::vector<int>& ranks, const QuorumFailure& failure) override;
  void announce_news(const std::vector<int>& ranks) override;
  AcceptorState vote(const Proposal& proposal) override { return hooks_.vote(proposal); }

  void advance() noexcept override;
  Deadline watch(std::vector<pollfd>& events) const override;
  void finish_attempt(int rank);

  const RankMap& ranks_;
  const AcceptorState& acceptor_;
  const Hooks hooks_;
  std::map<int, Connector> attempts_;
  Agreement agreement_;
};

}  // namespace gloo_rocm
