// A rank's part in agreeing on who survives a group: it is an acceptor in one instance of Paxos.
// The service thread plays it, so a rank has a say whether or not it wants to be a member.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "support/wire.h"

namespace gloo_rocm {

/// A ballot of 0 only looks, one without members asks for a promise, and one with members for a
/// vote.
struct Motion {
  std::uint64_t ballot = 0;
  std::vector<int> members{};

  void write(WireWriter& writer) const;
  static Motion read(WireReader& reader);
};

/// Where a rank stands on one group.
struct Record {
  bool has_group = false;     ///< It has not destroyed its communicator.
  bool is_shrinking = false;  ///< It is in shrink().
  bool is_decided = false;    ///< `accepted` is final.
  std::uint64_t promised = 0;
  Motion accepted;
  std::vector<int> lost;  ///< The ranks of the job that it knows to be gone for good.

  void write(WireWriter& writer) const;
  static Record read(WireReader& reader);
};

class Council {
 public:
  /// The record of the group at `path`, after the motion has been heard.
  Record& hear(const std::string& path, const Motion& motion = {});

  void decide(const std::string& path, std::vector<int> members);

  bool has_voted() const;

 private:
  // They outlast their groups, so that a rank which was stopped still learns that it is out.
  std::map<std::string, Record> records_;
};

}  // namespace gloo_rocm
