#include "rendezvous/stores/redis_protocol.h"

#include <hiredis/hiredis.h>

#include <memory>
#include <new>
#include <vector>

#include "support/socket.h"

namespace gloo_rocm::redis {
namespace {

constexpr const char* kNoRedis = "it is not a Redis server";
constexpr std::size_t kLargestReply = kLargestEntry + 64;
constexpr std::size_t kChunk = 64 << 10;

void send_command(StoreLine line, std::initializer_list<std::string_view> command) {
  std::vector<const char*> words;
  std::vector<std::size_t> sizes;
  for (const std::string_view word : command) {
    words.push_back(word.data());
    sizes.push_back(word.size());
  }
  char* bytes = nullptr;
  const long long size =
      ::redisFormatCommandArgv(&bytes, static_cast<int>(words.size()), words.data(), sizes.data());
  if (size < 0) throw std::bad_alloc();
  const std::unique_ptr<char, void (*)(char*)> owner(bytes, ::redisFreeCommand);
  send_all(line.socket, {bytes, static_cast<std::size_t>(size)}, line.deadline);
}

std::string receive_some(StoreLine line) {
  std::string bytes;
  while (bytes.empty()) {
    wait_until_ready(line.socket, POLLIN, line.deadline);
    try {
      receive_up_to(line.socket, bytes, kChunk);
    } catch (const ConnectionError&) {
      // A server that turns a client away says why before it hangs up.
      if (bytes.empty()) throw;
    }
  }
  return bytes;
}

Reply receive_reply(StoreLine line) {
  const std::unique_ptr<redisReader, void (*)(redisReader*)> reader(::redisReaderCreate(),
                                                                    ::redisReaderFree);
  if (!reader) throw std::bad_alloc();
  void* parsed = nullptr;
  for (std::size_t total = 0; parsed == nullptr;) {
    const std::string bytes = receive_some(line);
    // Strings, errors and integers only: hiredis would allocate for whatever length an array
    // claims.
    const bool is_expected = total > 0 || bytes.find_first_of("+-:$") == 0;
    total += bytes.size();
    if (!is_expected || total > kLargestReply ||
        ::redisReaderFeed(reader.get(), bytes.data(), bytes.size()) != REDIS_OK ||
        ::redisReaderGetReply(reader.get(), &parsed) != REDIS_OK) {
      throw ConnectionError(kNoRedis);
    }
  }
  const std::unique_ptr<redisReply, void (*)(void*)> reply(static_cast<redisReply*>(parsed),
                                                           ::freeReplyObject);
  return {.is_error = reply->type == REDIS_REPLY_ERROR,
          .text = reply->str != nullptr ? std::string(reply->str, reply->len) : "",
          .integer = reply->integer};
}

}  // namespace

Reply call(StoreLine line, std::initializer_list<std::string_view> command) {
  send_command(line, command);
  return receive_reply(line);
}

}  // namespace gloo_rocm::redis
