// Where the connections to a listener wait until their first message shows whose they are.
//
// Its few places are descriptors that it holds from the start, and it frees one before it accepts.
// So strangers cost a process no descriptor, however many come and however few it has left. The
// connection that has waited longest makes room at once, and is told so: a rank then calls again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "support/wire.h"

namespace gloo_rocm {

/// Why a caller is sent away: a message of one byte, which nothing vouches for.
enum class Rebuff : std::uint8_t { no_room, different_secrets };

/// Does not wait or fail.
void rebuff(int socket, Rebuff reason);

class Porch {
 public:
  /// Whether the caller that has sent `greeting` belongs here. A ConnectionError means no.
  using Check = std::function<bool(int socket, const WireReader& greeting)>;

  explicit Porch(std::size_t longest_greeting);

  /// The next caller that `belongs`, or none. Does not wait. Throws Error if there is one, but the
  /// process has no descriptor for it.
  Descriptor next(std::span<const Descriptor> listeners, const Check& belongs);

  /// Adds the events after which next() may have more.
  void watch(std::span<const Descriptor> listeners, std::vector<pollfd>& events) const;

 private:
  struct Caller {
    Descriptor socket;
    MessageCollector greeting;
  };

  static Descriptor hear(Caller& caller, const Check& belongs);
  Descriptor let_in(Descriptor socket);
  void free_a_place();
  bool hold_free_places();

  std::size_t longest_greeting_;
  std::deque<Caller> callers_;  // Their greetings are not yet whole. Oldest first.
  std::vector<Descriptor> free_places_;
};

}  // namespace gloo_rocm
