// What rank 0 leaves in the store, and where.
//
// Every job posts under one key, so that a killed job's invitation is replaced, and a rank can see
// whose store it has come to. A rank 0 that finds another job's invitation in place of its own
// posts again under a key of its job, and so two jobs can start in one store at the same time.
#pragma once

#include <chrono>
#include <string>

#include "rendezvous/roster.h"

namespace gloo_rocm {

inline constexpr const char* kInvitationKey = "gloo_rocm.invitation";

/// Decoding throws ConnectionError.
struct Invitation {
  std::string token;
  Member host;
  JobId job{};

  std::string encode() const;
  static Invitation decode(const std::string& text);
};

/// Rank 0 closes its invitation with this.
Seal seal_of_invitations(const Seal& secret);

/// Whether `text` is an invitation of the job of `self`, under its key.
bool is_invitation_for(const Applicant& self, const std::string& text);

/// The invitation of the job of `self`, or else whatever is in its place. Waits up to `timeout` if
/// there is nothing, and then returns empty.
std::string await_invitation(Store& store, const Applicant& self,
                             std::chrono::milliseconds timeout);

/// Rank 0's own invitation.
class PostedInvitation {
 public:
  PostedInvitation(Store& store, const Applicant& self, const Token& token);

  void post();

  /// Posts it again if another job has replaced or removed it.
  void maintain();

  void withdraw();

 private:
  Store& store_;
  const Applicant& self_;
  std::string text_;
  bool has_moved_ = false;  // To the key of its job.
};

}  // namespace gloo_rocm
