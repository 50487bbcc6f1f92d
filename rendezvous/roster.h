// How a group assembles. Rank 0 leaves an invitation in the store, every other rank reads it and
// applies to rank 0, and rank 0 answers all with the roster, or with the reason why there is none.
//
// Rank 0 refers all but the first applicants to earlier ones, which pass the answer on. So neither
// a rank's use of the store nor its descriptors grow with the group. An invitation left by a job
// that was killed leads nowhere, and ranks keep reading until rank 0 has replaced it.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "gloo_rocm/store.h"
#include "rendezvous/doorway.h"
#include "rendezvous/job_id.h"
#include "rendezvous/member.h"

namespace gloo_rocm {

struct Roster {
  Token token;
  std::vector<Member> members;  ///< By rank.
};

struct Applicant {
  int rank = 0;
  int group_size = 1;
  Member member;

  /// The settings that all ranks must share, in words.
  std::string terms;

  Seal secret{};
  JobId job{};
};

struct MeetingPlace {
  Store& store;

  /// For messages.
  std::string name;

  /// Called when this rank is done with the store: on rank 0 once all have applied, before any can
  /// go on. Closing a store that rank 0 serves at that moment keeps the next group from meeting in
  /// it.
  std::function<void()> leave;

  /// Whether any job can come here by a URL. A store object belongs to one program.
  bool has_url = false;
};

/// Rank 0's part and every other rank's. Each returns once all ranks are there, and throws Failure
/// if they are not, or do not fit together.
Roster receive_applicants(const Applicant& self, const MeetingPlace& place, Doorway& doorway,
                          std::chrono::milliseconds timeout);
Roster apply_to_rank_0(const Applicant& self, const MeetingPlace& place, Doorway& doorway,
                       std::chrono::milliseconds timeout);

}  // namespace gloo_rocm
