#include "rendezvous/stores/torch_replies.h"

#include "support/wire.h"

namespace gloo_rocm::torch_store {
namespace {

constexpr const char* kNoTorchStore = "it is not a PyTorch store";

std::string receive(StoreLine line, std::size_t size) {
  std::string bytes;
  while (!receive_up_to(line.socket, bytes, size)) {
    wait_until_ready(line.socket, POLLIN, line.deadline);
  }
  return bytes;
}

template <class Integer>
Integer receive(StoreLine line) {
  return WireReader(receive(line, sizeof(Integer))).get<Integer>();
}

}  // namespace

// Counts and lengths are small, and any eight bytes of text are a vast number.
std::uint64_t receive_count(StoreLine line, std::uint64_t most) {
  const auto count = receive<std::uint64_t>(line);
  if (count > most) throw ConnectionError(kNoTorchStore);
  return count;
}

bool receive_check(StoreLine line) {
  const auto is_missing = receive<std::uint8_t>(line);
  if (is_missing > 1) throw ConnectionError(kNoTorchStore);
  return is_missing == 0;
}

std::string receive_value(StoreLine line) {
  return receive(line, receive_count(line, kLargestValue));
}

}  // namespace gloo_rocm::torch_store
