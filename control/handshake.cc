#include "control/handshake.h"

#include "support/socket.h"

namespace gloo_rocm {
namespace {

// Both messages start with this number and the version in every release, so that ranks of two
// releases can tell their user what is wrong.
constexpr std::uint64_t kMagic = 0x65726f74'735f7267;

std::uint32_t read_version(WireReader& message) {
  if (message.get<std::uint64_t>() != kMagic)
    throw ConnectionError("it does not speak gloo_rocm's protocol");
  return message.get<std::uint32_t>();
}

}  // namespace

bool Token::admits_user(int socket) const {
  return !needs_same_user || is_peer_own_user(socket);
}

std::string Hello::sign(const Token& token) const {
  WireWriter writer;
  writer.put(kMagic).put(version).put(token.id).put(purpose).put(from).put(to);
  return token.key.sign(writer.put(group).put(body).put(nonce).bytes());
}

std::pair<Hello, std::string> Hello::decode(WireReader message) {
  const std::uint32_t version = read_version(message);
  if (version != kProtocolVersion) return {{.nonce = {}, .version = version}, ""};
  const std::string token_id = message.get_string();
  return {{message.get<Purpose>(), message.get<std::int32_t>(), message.get<std::int32_t>(),
           message.get_string(), message.get_string(), message.get_string()},
          token_id};
}

std::string HelloReply::encode() const {
  return WireWriter().put(kMagic).put(version).put(code).put(info).put(nonce).bytes();
}

HelloReply HelloReply::decode(WireReader message) {
  const std::uint32_t version = read_version(message);
  if (version != kProtocolVersion) return {.version = version};
  return {message.get<Code>(), message.get_string(), message.get_string()};
}

HmacKey session_key(const Token& token, const Hello& hello, const HelloReply& reply) {
  return token.key.derive(WireWriter().put(hello.nonce).put(reply.nonce).bytes());
}

}  // namespace gloo_rocm
