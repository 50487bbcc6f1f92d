// Finds two ranks with one number where rank 0 cannot: when both are rank 0, or when nobody is.
//
// A rank that has waited a while writes its name under its number, and then keeps looking. A killed
// job writes nothing, so if the name changes, the other rank is alive. A name under another
// secret is a stranger's, and counts for nothing.
#pragma once

#include <string>

#include "gloo_rocm/store.h"
#include "rendezvous/member.h"
#include "rendezvous/seal.h"

namespace gloo_rocm {

/// The value that `key` has now; empty if it has none.
std::string peek(Store& store, const std::string& key);

class Claim {
 public:
  Claim(Store& store, int rank, const Member& member, const Seal& secret);

  Clock::duration time_to_check() const { return due_.remaining(); }

  /// Posts the claim or looks at it, if that is due. Throws Failure if it has a rival.
  void check();

  /// Takes the claim out of the store, if it is there.
  void withdraw();

 private:
  std::string encode(bool is_reply) const;
  [[noreturn]] void contest(const std::string& rival);

  Store& store_;
  std::string key_;
  Seal seal_;
  std::string who_;
  std::string nonce_;  // Two threads of one process have the same name.
  Deadline due_;
  bool is_posted_ = false;
};

}  // namespace gloo_rocm
