// A host's side of letting a visitor in, for tests that can afford to block.
#pragma once

#include "rendezvous/doorway.h"

namespace gloo_rocm {

/// False if the visitor has gone, or has taken another route.
inline bool welcome(const Visitor& visitor, Deadline deadline) try {
  send_message(visitor.socket.get(), "", deadline);
  receive_message(visitor.socket.get(), 0, deadline);
  return true;
} catch (const ConnectionError&) {
  return false;
}

}  // namespace gloo_rocm
