// Gloo's two kinds of buffer, and the pairs that make the bound kind. They check their arguments,
// and leave the rest to the session's exchange.
#pragma once

#include <cstddef>
#include <memory>

#include "compat/session.h"

namespace gloo::compat {

std::unique_ptr<transport::UnboundBuffer> make_unbound_buffer(std::shared_ptr<Session> session,
                                                              void* data, std::size_t bytes);

/// The session owns it.
std::unique_ptr<transport::Pair> pair_with(Session& session, int peer);

}  // namespace gloo::compat
