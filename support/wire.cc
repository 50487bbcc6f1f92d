#include "support/wire.h"

#include <cstring>

namespace gloo_rocm {

std::string_view WireReader::take(std::size_t size) {
  if (size > bytes_.size() - position_) throw ConnectionError("a message was cut short");
  return std::string_view(bytes_).substr(std::exchange(position_, position_ + size), size);
}

void send_message(int socket, std::string_view message, Deadline deadline, int attachment) {
  send_all(socket, WireWriter().put(message).bytes(), deadline, attachment);
}

bool MessageCollector::collect(int socket, Descriptor* attachment) {
  std::uint32_t length = 0;
  if (!receive_up_to(socket, length_, sizeof length, attachment)) return false;
  std::memcpy(&length, length_.data(), sizeof length);
  if (length > limit_) throw ConnectionError("it does not speak gloo_rocm's protocol");
  return receive_up_to(socket, message_, length, attachment);
}

WireReader MessageCollector::take() {
  length_.clear();
  return WireReader(std::exchange(message_, {}));
}

WireReader receive_message(int socket, std::size_t limit, Deadline deadline,
                           Descriptor* attachment) {
  MessageCollector collector(limit);
  while (!collector.collect(socket, attachment)) wait_until_ready(socket, POLLIN, deadline);
  return collector.take();
}

}  // namespace gloo_rocm
