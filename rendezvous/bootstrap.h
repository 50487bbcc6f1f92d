// How the ranks of a job find each other. Rank 0, the root, publishes a unique ID with its address.
// Every other rank fetches the ID and sends the root a join request. The root answers all of them
// with the peer table, or with the reason why there is none.
//
// The root redirects all but the first ranks to ranks that came earlier, so the waiting ranks form
// a tree. Thus neither a rank's use of the store nor its descriptors grow with the job.
#pragma once

#include <chrono>

#include "control/listener.h"
#include "rendezvous/rendezvous.h"

namespace gloo_rocm {

/// The root's part and every other rank's. Each needs the event loop's lock, and returns once all
/// ranks have joined. Each throws RemoteError if they do not, or do not fit together.
PeerTable bootstrap_root(EventLoop::Lock& lock, Listener& listener, const Participant& self,
                         Rendezvous& rendezvous, std::chrono::milliseconds timeout);
PeerTable bootstrap_peer(EventLoop::Lock& lock, Listener& listener, const Participant& self,
                         Rendezvous& rendezvous, std::chrono::milliseconds timeout);

}  // namespace gloo_rocm
