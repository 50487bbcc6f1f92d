// Finds two ranks with one number where rank 0 cannot: when both are rank 0, or when nobody is.
//
// A rank that has waited a while writes its name under its number, and then keeps looking. A killed
// job writes nothing, so if the name changes, the other rank is alive. A name of another job, or
// under another key, counts for nothing.
#pragma once

#include <string>

#include "gloo_rocm/store.h"
#include "rendezvous/roster.h"
#include "support/remote_error.h"

namespace gloo_rocm {

/// The value that `key` has now; empty if it has none.
std::string peek(Store& store, const std::string& key);

/// The failure of a start in which two ranks, as described, have the same number.
Failure one_number_twice(const std::string& first, const std::string& second);

class Claim {
 public:
  Claim(Store& store, const Applicant& self);

  Clock::duration time_to_check() const { return due_.remaining(); }

  /// Posts the claim or looks at it, if that is due, and says whether it was. Throws Failure if the
  /// claim has a rival.
  bool check();

  /// Takes the claim out of the store, if it is there.
  void withdraw();

 private:
  std::string encode(bool is_reply) const;
  bool is_in_store();
  [[noreturn]] void contest(const std::string& other, bool is_reply);

  Store& store_;
  std::string key_;
  Seal seal_;
  JobId job_;
  std::string who_;
  std::string nonce_;  // Two threads of one process have the same name.
  Deadline due_;
  bool is_posted_ = false;
};

}  // namespace gloo_rocm
