// Blocking calls on Links, as the engine would make them.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <span>
#include <vector>

#include "tests/fixtures/reference.h"
#include "transport/links.h"

namespace gloo_rocm {

using reference::Bytes;

inline constexpr Label kLabel{1, 2, 3};
inline constexpr std::array kRank1{1};

inline Bytes payload(std::size_t size, std::uint64_t seed = 0) {
  return reference::random_elements(DataType::uint8, size, size + seed);
}

// Sleeps whenever it can and never spins, so a lost wake-up fails the test at the deadline.
template <class Try, class Watch>
void complete(Links& links, Try attempt, Watch watch) {
  for (Progress progress = attempt(); progress != Progress::done;) {
    links.wake_peers();
    std::vector<pollfd> events;
    watch(events);
    progress = attempt();
    if (progress == Progress::none && !wait_for(events, Deadline::after(std::chrono::seconds(20))))
      throw Error("asleep");
    links.unwatch(events);
  }
  links.wake_peers();
}

inline void send(Links& links, std::span<const int> peers, const Bytes& bytes,
                 const Label& label = kLabel) {
  Outgoing message{bytes.data(), bytes.size()};
  complete(
      links, [&] { return links.send(peers, label, message); },
      [&](auto& events) { links.watch_send(peers, events); });
}

inline Bytes receive(Links& links, int peer, std::size_t size, bool may_borrow = false) {
  Bytes bytes(size);
  Incoming message{bytes.data(), size, may_borrow};
  complete(
      links, [&] { return links.receive(peer, kLabel, message); },
      [&](auto& events) { links.watch_receive(peer, events); });
  if (message.loan != nullptr) {
    std::copy_n(message.loan, size, bytes.data());
    links.end_loan(peer);
    links.wake_peers();
  }
  return bytes;
}

}  // namespace gloo_rocm
