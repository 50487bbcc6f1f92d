// The applicants whose connections a rank holds while the group assembles. It hears them all at
// once, so none that is slow holds up another.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "rendezvous/application.h"
#include "rendezvous/doorway.h"

namespace gloo_rocm {

struct Guest {
  enum class Stage : std::uint8_t {
    welcomed,  ///< It may yet take another route.
    referred,  ///< It is on its way to another rank, and keeps this connection until it is there.
    staying,
  };

  Greeting greeting;
  Descriptor socket;  ///< Closing it dismisses the guest.
  Stage stage = Stage::welcomed;
  MessageCollector inbox{Report::kLongest};

  /// Does not fail: a guest that is gone is found by listening to it, or by linking to it.
  void tell(std::string_view answer, Deadline deadline) const;
};

class Lobby {
 public:
  using Listener = std::function<void(Guest&, const Report&)>;

  Lobby(Doorway& doorway, Token token) : doorway_(doorway), token_(std::move(token)) {}

  /// Lets applicants in, and waits once for them to report or for `other` to turn readable. Says
  /// whether it has. A guest's confirmation counts as Report::Kind::arrived and its loss as `died`.
  bool attend(Deadline deadline, const Listener& listener, int other = -1);

  /// The ranks of the guests at `stage`.
  std::vector<int> ranks_at(Guest::Stage stage) const;

  /// Whether so many guests are not yet staying that other applicants have to wait outside.
  bool is_full() const;

  /// Lets in whoever is waiting, and returns the greetings that have yet to be confirmed.
  std::vector<Greeting> unconfirmed_greetings(Deadline deadline);

  void dismiss_unconfirmed();

  /// Gives every guest `answer` and dismisses it. Returns how many had yet to confirm, and did.
  int answer_all(std::string_view answer, Deadline deadline);

 private:
  void let_in(Deadline deadline);
  void hear(Guest& guest, const Listener& listener);

  Doorway& doorway_;
  Token token_;
  std::vector<Guest> guests_;
  std::set<std::string> nonces_;  // Of all greetings that were confirmed.
};

}  // namespace gloo_rocm
