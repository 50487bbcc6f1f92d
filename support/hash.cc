#include "support/hash.h"

#include <array>
#include <bit>
#include <cstdint>

#include "support/text.h"

namespace gloo_rocm {
namespace {

using Word = std::uint32_t;
using HashState = std::array<Word, 8>;

constexpr std::size_t kBlockSize = 64;

// The standard's constants are the first 32 bits of the fractions of the primes' square or cube
// roots. Newton's method in a double gets about 50 bits right.
template <std::size_t Count>
constexpr std::array<Word, Count> root_fractions(int degree) {
  std::array<Word, Count> words{};
  std::size_t found = 0;
  for (int number = 2; found < Count; ++number) {
    int divisor = 2;
    while (number % divisor != 0) ++divisor;
    if (divisor < number) continue;
    double root = number;
    for (int step = 0; step < 32; ++step)
      root = ((degree - 1) * root + number / (degree == 2 ? root : root * root)) / degree;
    words[found++] = static_cast<Word>(static_cast<std::uint64_t>(root * 0x1p32));
  }
  return words;
}

constexpr HashState kInitialState = root_fractions<8>(2);
constexpr auto kRoundConstants = root_fractions<64>(3);

void compress(HashState& state, std::string_view block) {
  using std::rotr;
  std::array<Word, kRoundConstants.size()> schedule{};
  for (std::size_t i = 0; i < kBlockSize; ++i)
    schedule[i / 4] = schedule[i / 4] << 8 | static_cast<unsigned char>(block[i]);
  for (std::size_t t = 16; t < schedule.size(); ++t) {
    const Word far = schedule[t - 15];
    const Word near = schedule[t - 2];
    schedule[t] = schedule[t - 16] + (rotr(far, 7) ^ rotr(far, 18) ^ far >> 3) + schedule[t - 7] +
                  (rotr(near, 17) ^ rotr(near, 19) ^ near >> 10);
  }
  HashState work = state;
  for (std::size_t t = 0; t < schedule.size(); ++t) {
    const auto [a, b, c, d, e, f, g, h] = work;
    const Word first = h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) +
                       kRoundConstants[t] + schedule[t];
    const Word second = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    work = {first + second, a, b, c, d + first, e, f, g};
  }
  for (std::size_t i = 0; i < state.size(); ++i) state[i] += work[i];
}

template <class Integer>
void append_big_endian(std::string& bytes, Integer value) {
  for (int shift = 8 * sizeof value - 8; shift >= 0; shift -= 8)
    bytes += static_cast<char>(value >> shift);
}

}  // namespace

std::string sha256(std::string_view message) {
  const std::size_t whole = message.size() - message.size() % kBlockSize;
  std::string tail = concat(message.substr(whole), '\x80');
  while ((tail.size() + sizeof(std::uint64_t)) % kBlockSize != 0) tail += '\0';
  append_big_endian(tail, std::uint64_t{8} * message.size());

  HashState state = kInitialState;
  for (const std::string_view blocks : {message.substr(0, whole), std::string_view(tail)}) {
    for (std::size_t at = 0; at < blocks.size(); at += kBlockSize)
      compress(state, blocks.substr(at));
  }
  std::string digest;
  for (const Word word : state) append_big_endian(digest, word);
  return digest;
}

std::string hmac_sha256(std::string_view key, std::string_view message) {
  std::string block = key.size() > kBlockSize ? sha256(key) : std::string(key);
  block.resize(kBlockSize);
  const auto hash_behind_key = [&block](char pad, std::string_view text) {
    std::string padded = block;
    for (char& byte : padded) byte = static_cast<char>(byte ^ pad);
    return sha256(padded.append(text));
  };
  return hash_behind_key(0x5c, hash_behind_key(0x36, message));
}

std::string fingerprint(std::string_view text) {
  return to_hex(sha256(text).substr(0, 8));
}

}  // namespace gloo_rocm
