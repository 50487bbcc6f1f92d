#include "rendezvous/greeting.h"

#include <utility>

namespace gloo_rocm {
namespace {

constexpr std::string_view kGreetingMagic = "gloo_rocm";

Seal seal_of_replies(const Greeting& greeting) {
  return greeting.token.seal.derive("reply " + greeting.nonce);
}

Seal seal_of_sequels(const Greeting& greeting) {
  return greeting.token.seal.derive("sequel " + greeting.nonce);
}

}  // namespace

Token::Token(std::string job, const Seal& secret)
    : id(std::move(job)), seal(secret.derive("job " + id)) {}

std::string Greeting::encode() const {
  WireWriter writer;
  writer.put(kGreetingMagic).put(kProtocolVersion).put(token.id).put(purpose);
  return token.seal.close(writer.put(from).put(to).put(body).put(nonce).bytes());
}

Greeting Greeting::decode(WireReader message, const Token& token) {
  if (message.get_string() != kGreetingMagic || message.get<std::uint32_t>() != kProtocolVersion ||
      message.get_string() != token.id) {
    throw ConnectionError("it is no rank of this job");
  }
  return {token,
          message.get<Purpose>(),
          message.get<std::int32_t>(),
          message.get<std::int32_t>(),
          message.get_string(),
          message.get_string()};
}

std::string seal_reply(const Greeting& asked, std::string_view body) {
  return seal_of_replies(asked).close(body);
}

WireReader open_reply(const Greeting& asked, const WireReader& reply) {
  return seal_of_replies(asked).open(reply);
}

std::string seal_sequel(const Greeting& greeting, std::string_view body) {
  return seal_of_sequels(greeting).close(body);
}

WireReader open_sequel(const Greeting& greeting, const WireReader& sequel) {
  return seal_of_sequels(greeting).open(sequel);
}

}  // namespace gloo_rocm
