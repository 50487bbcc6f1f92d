// The creator's side of a GroupId. It holds the unique ID that rank 0 publishes, for the other
// ranks to fetch, and answers on the port that the process's ranks share.
#pragma once

#include <cstdint>

#include "control/listen_config.h"
#include "rendezvous/group_address.h"

namespace gloo_rocm {

/// A request is one of these, and the unique ID to publish or an empty text. Its reply is whether
/// the GroupId was closed, and the first unique ID that has been published.
enum class GroupIdRequest : std::uint8_t { publish, fetch, close };

/// Serves a new GroupId until it is closed.
GroupAddress serve_group_id(const ListenConfig& config);

/// Does nothing unless this process serves the address.
void stop_serving_group_id(const GroupAddress& address);

/// A closed ID keeps its share of the port until this is called, or another ID is made.
void forget_closed_group_ids();

}  // namespace gloo_rocm
