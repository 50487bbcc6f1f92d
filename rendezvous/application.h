// What rank 0 and the other ranks say to each other while a group assembles.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "rendezvous/roster.h"
#include "support/remote_error.h"

namespace gloo_rocm {

/// A rank that has waited this long may be left over from an earlier attempt.
inline constexpr std::chrono::milliseconds kLongWait(500);

/// The body of a greeting with which a rank asks to join.
struct Application {
  Applicant applicant;
  std::vector<int> cores;
  int core_quota = 0;

  /// Whether it has waited for rank 0 for kLongWait.
  bool has_waited_long = false;

  static Application of(const Applicant& self);
  std::string encode() const;
  static Application decode(const Greeting& greeting);

  std::string who() const { return describe(applicant.rank, applicant.member); }
};

/// How a message to an applicant starts. A referral may come first, and one of the others is last.
enum class Answer : std::uint8_t { roster, refusal, referral };

// Each encoding starts with its Answer, and each reading starts behind that.
std::string encode_roster(const std::vector<Member>& members);
std::vector<Member> read_roster(WireReader& reader, int group_size);
std::string encode_refusal(const Failure& failure, int sender);
Failure read_refusal(WireReader& reader);

/// The rank at which an applicant is to wait for the answer.
struct Referral {
  std::int32_t rank = 0;
  Member member;

  std::string encode() const;
  static Referral read(WireReader& reader);
};

/// What becomes of an applicant, on its way up to rank 0.
struct Report {
  static constexpr std::size_t kLongest = 4096;

  enum class Kind : std::uint8_t {
    arrived,  ///< It has confirmed its welcome.
    moved,    ///< It has followed its referral.
    stays,    ///< It could not, and waits at rank 0.
    out_of_time,
    died,
    failed,
  };

  Kind kind;
  std::int32_t rank;
  std::string error{};  ///< Why it has failed.

  std::string encode() const;
  static Report decode(WireReader reader);

  /// What it means for the group that the rank, which is `member`, has died or failed.
  Failure as_failure(const Member& member) const;
};

}  // namespace gloo_rocm
