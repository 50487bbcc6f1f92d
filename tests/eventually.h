// Waiting for a condition that has no event to wait on.
#pragma once

#include <chrono>
#include <thread>

namespace gloo_rocm {

/// False if `holds` has not come true within a minute.
template <class Condition>
bool eventually(Condition holds) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

}  // namespace gloo_rocm
