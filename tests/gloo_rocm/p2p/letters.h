// Messages whose contents a receiver can check.
#pragma once

#include <cstdint>
#include <span>

#include "tests/fixtures/ranks.h"
#include "tests/fixtures/reference.h"

namespace gloo_rocm {

using reference::Bytes;

inline Bytes letter(std::size_t size, std::uint64_t seed) {
  Bytes bytes(size);
  std::uint64_t state = seed;
  for (std::size_t i = 0; i < size; i += i < 256 ? 1 : 61) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    bytes[i] = std::byte(state >> 56);
  }
  return bytes;
}

inline void expect_letter(Communicator& comm, int peer, std::uint64_t tag, std::size_t size,
                          std::uint64_t seed) {
  Bytes bytes(size, std::byte{0xa5});
  EXPECT_EQ(comm.recv(std::span(bytes), peer, tag), peer);
  EXPECT_TRUE(reference::same_elements(DataType::uint8, bytes, letter(size, seed))) << size;
}

inline void post_letter(Communicator& comm, int peer, std::uint64_t tag, std::size_t size,
                        std::uint64_t seed) {
  const Bytes bytes = letter(size, seed);
  comm.send(std::span(bytes), peer, tag);
}

}  // namespace gloo_rocm
