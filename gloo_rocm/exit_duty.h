// What a process that calls exit() owes the groups whose communicators it has not destroyed.
#pragma once

#include <list>
#include <memory>

namespace gloo_rocm {

class Driver;

/// For as long as it exists, exit() lets the driver's sends end, and says goodbye for its rank.
class ExitDuty {
 public:
  explicit ExitDuty(Driver& driver);
  ExitDuty(const ExitDuty&) = delete;
  ExitDuty& operator=(const ExitDuty&) = delete;
  ~ExitDuty();

 private:
  struct Register;

  std::shared_ptr<Register> register_;
  std::list<Driver*>::iterator entry_;
};

}  // namespace gloo_rocm
