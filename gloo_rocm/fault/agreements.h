// What a rank knows of its job's groups for the sake of agreeing: which groups it has, which it is
// about to make, and how it has voted in each. A record outlasts its group for a while, so that a
// rank which was stopped still learns that it is out.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "gloo_rocm/fault/agreement_driver.h"
#include "gloo_rocm/fault/monitor.h"
#include "gloo_rocm/fault/notice.h"
#include "gloo_rocm/fault/protocol.h"
#include "gloo_rocm/fault/roll_call.h"

namespace gloo_rocm {

/// Everything here needs the event loop's lock. Groups are named by their paths.
class Agreements {
 public:
  /// How many groups a rank remembers after it has destroyed them.
  static constexpr std::size_t kRemembered = 64;

  /// `monitor` is null in a job of one.
  Agreements(Notices& notices, Monitor* monitor) : notices_(notices), monitor_(monitor) {}

  /// `ranks` must last until detach().
  void attach(const RankMap& ranks);
  void detach(const std::string& path) noexcept;

  /// The survivors of a shrink do not all learn of their group at one moment. Nor do a job's ranks.
  bool is_expected(const std::string& path) const;
  bool has_group(const std::string& path) const;

  /// This process is about to end. Tells the ranks that are waiting for it in an agreement.
  void leave_all();

  /// For an attached group. See AgreementDriver and RollCall.
  std::vector<int> agree(EventLoop::Lock& lock, const std::string& path, Patience patience);
  RollCall& roll_call(const std::string& path, const std::string& name);

  // These run on the event loop, so a rank votes whatever its other threads are doing. `body` and
  // `request` have been read up to the topic.
  void on_notice(const Hello& hello, Topic topic, WireReader& body);
  void on_query(const Hello& hello, Topic topic, WireReader& request, WireWriter& reply);
  void on_death(int job_rank);

 private:
  struct Record {
    const RankMap* ranks = nullptr;  // Null unless the group is attached.
    bool was_attached = false;
    std::uint64_t next_generation = 0;  // The lowest that is still expected to come of this group.
    std::string last_successor;         // Of that generation, but no longer expected.
    AcceptorState acceptor;
    std::unique_ptr<AgreementDriver> driver;  // Made on first use.
    std::map<std::string, RollCall> roll_calls;
  };

  template <class Records, class Visit>
  static void for_each_relative(Records& records, const std::string& path, Visit visit);

  Record* find_or_expect(const std::string& path);
  AgreementDriver* driver_of(const std::string& path, Record& record);
  AgreementDriver* driver_for(const Hello& hello, Record* record);
  AcceptorState vote(const std::string& path, Record* record, const Proposal& proposal);

  Notices& notices_;
  Monitor* const monitor_;
  std::map<std::string, Record> records_;
  std::list<std::string> detached_;  // The paths of the records without a group, the oldest first.
  bool has_started_ = false;         // Whether the whole job's group has been attached.
};

}  // namespace gloo_rocm
