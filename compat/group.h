// The communicators behind one context.
#pragma once

#include <string_view>

#include "gloo_rocm/communicator.h"

namespace gloo::compat {

/// Messages have a communicator of their own. On that of the collectives, a pending receive would
/// keep the progress thread between a caller and its links, and fail a collective that can still
/// end when the last peer leaves.
struct Group {
  Group(gloo_rocm::Store& store, const gloo_rocm::Options& options)
      : collectives(store, options), messages(collectives.split(0)) {}

  void abort(std::string_view reason) {
    collectives.abort(reason);
    messages.abort(reason);
  }

  gloo_rocm::Communicator collectives;
  gloo_rocm::Communicator messages;
};

inline constexpr const char* kIsClosed = "the context has been closed";

}  // namespace gloo::compat
