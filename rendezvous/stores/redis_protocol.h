// One Redis command and its reply. hiredis encodes and parses them, but is not given the socket:
// its writes can raise SIGPIPE, and its timeouts bound each system call rather than the exchange.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>

#include "rendezvous/stores/remote_store.h"

namespace gloo_rocm::redis {

inline constexpr std::size_t kLargestEntry = std::size_t{16} << 20;

struct Reply {
  bool is_error = false;
  std::string text{};  ///< Of a string, a status or an error.
  long long integer = 0;

  /// Whether it is an error that starts with the word `code`.
  bool is(std::string_view code) const {
    return is_error && text.substr(0, text.find(' ')) == code;
  }
};

/// For commands that do not return an array. Throws ConnectionError if no such reply comes.
Reply call(StoreLine line, std::initializer_list<std::string_view> command);

}  // namespace gloo_rocm::redis
