// What rank 0 and the other ranks say to each other while a group assembles.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rendezvous/roster.h"

namespace gloo_rocm {

inline constexpr const char* kInvitationKey = "gloo_rocm.invitation";

/// What rank 0 leaves in the store. Decoding throws ConnectionError.
struct Invitation {
  std::string token;
  Member host;

  std::string encode() const;
  static Invitation decode(const std::string& text);
};

/// The body of a greeting with which a rank asks to join.
struct Application {
  Applicant applicant;
  std::vector<int> cores;
  int core_quota = 0;

  /// Whether it has a Claim in the store. Rank 0 removes that, since a store that rank 0 serves is
  /// gone by the time that the others know the outcome.
  bool has_claimed = false;

  static Application of(const Applicant& self);
  std::string encode() const;
  static Application decode(const Greeting& greeting);

  std::string who() const { return describe(applicant.rank, applicant.member); }
};

/// How rank 0's reply starts. All members follow, or a Failure.
enum class Answer : std::uint8_t { roster, failure };

}  // namespace gloo_rocm
