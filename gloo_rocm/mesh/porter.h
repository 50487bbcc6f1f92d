// Attends a rank's doorway for the service thread.
#pragma once

#include <array>
#include <exception>
#include <functional>
#include <optional>

#include "gloo_rocm/mesh/service_thread.h"
#include "rendezvous/doorway.h"

namespace gloo_rocm {

/// It keeps a few descriptors in reserve, so that a rank which has run out can still hear who has
/// come, and say so.
class Porter final : public Errand {
 public:
  /// `shortage` is set for a visitor that only the reserve could let in.
  using Dispatch = std::function<void(Visitor visitor, const std::exception_ptr& shortage)>;

  Porter(ServiceThread& thread, Doorway& doorway, Token token, Dispatch dispatch);

  /// Frees the reserve and keeps visitors from taking it, until the other is called.
  void lend_reserve();
  void restore_reserve() noexcept;

  void advance() noexcept override;
  Deadline watch(std::vector<pollfd>& events) const override;

 private:
  bool fill_reserve() noexcept;
  bool let_one_in();

  Doorway& doorway_;
  Token token_;
  Dispatch dispatch_;
  std::array<Descriptor, 3> reserve_;
  int loans_ = 0;
  std::exception_ptr shortage_;
  std::optional<Deadline> rest_;  // After even the reserve was not enough.
};

}  // namespace gloo_rocm
