// Making one link. Whichever rank needs it first visits the other, and both may do so at once.
//
// The higher rank settles that: it takes its own visit if that has been welcomed, and otherwise
// gives it up for the other's. The lower rank welcomes and visits, and goes with what gets through.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "gloo_rocm/mesh/connection.h"
#include "gloo_rocm/mesh/service_thread.h"
#include "rendezvous/visit.h"
#include "support/remote_error.h"
#include "transport/tls/tls.h"

namespace gloo_rocm {

class Liaison;

class Linking final : public Errand {
 public:
  Linking(Liaison& liaison, Traffic traffic, int peer);

  /// This rank needs the link, for a call that has this `timeout`.
  void want(std::chrono::milliseconds timeout);

  /// The peer has come for it.
  void admit(Descriptor socket);

  void advance() noexcept override;
  Deadline watch(std::vector<pollfd>& events) const override;

 private:
  struct Guest {
    Descriptor socket;
    MessageCollector confirmation{0};
  };

  bool step();
  void hear_guests();
  void visit();
  void take(Descriptor socket);
  bool introduce();
  void offer_memory();
  void set_back(const std::string& predicate);
  Deadline end_of_hope() const;

  Liaison& liaison_;
  const int peer_;
  const bool is_higher_;

  // Until there is a socket.
  std::optional<std::chrono::milliseconds> wanted_within_;
  std::vector<Guest> guests_;
  std::optional<Visit> visit_;
  Deadline end_of_visit_ = Deadline::never();
  bool tries_unix_socket_;

  // From then on.
  bool has_begun_ = false;
  Connection connection_;
  std::unique_ptr<Authentication> authentication_;
  bool is_authenticated_ = false;
  MessageCollector memory_message_{0};
  Descriptor their_memory_;
  Deadline next_offer_ = Deadline::never();
  std::optional<Deadline> last_offer_;

  // What went wrong, which counts if the link is wanted, and no notice or visit comes first.
  std::optional<std::string> setback_;
  Deadline setback_due_ = Deadline::never();
};

}  // namespace gloo_rocm
