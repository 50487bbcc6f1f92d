// What a process that calls exit() owes the groups whose communicators it has not destroyed.
#pragma once

#include <cstdint>
#include <list>
#include <memory>

namespace gloo_rocm {

class Engine;

/// For as long as it exists, exit() lets the engine's sends end, and says goodbye for its rank.
class ExitDuty {
 public:
  explicit ExitDuty(Engine& engine);
  ExitDuty(const ExitDuty&) = delete;
  ExitDuty& operator=(const ExitDuty&) = delete;
  ~ExitDuty();

  /// Libraries that calls need, and that clean up at exit too.
  enum class Library : std::uint8_t { none, openssl, gpu };

  /// Has the duty done before that of a library which has been started. Handlers run last first.
  static void come_before(Library library);

 private:
  struct Register;

  std::shared_ptr<Register> register_;
  std::list<Engine*>::iterator entry_;
};

}  // namespace gloo_rocm
