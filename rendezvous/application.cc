#include "rendezvous/application.h"

#include "support/host.h"
#include "support/text.h"

namespace gloo_rocm {

std::string Invitation::encode() const {
  WireWriter writer;
  write_member(writer.put(kProtocolVersion).put(token), host);
  return writer.bytes();
}

Invitation Invitation::decode(const std::string& text) {
  WireReader reader(text);
  if (const auto version = reader.get<std::uint32_t>(); version != kProtocolVersion) {
    throw ConnectionError(concat("its protocol version is ", version, ", not ", kProtocolVersion));
  }
  return {reader.get_string(), read_member(reader)};
}

Application Application::of(const Applicant& self) {
  return {self, usable_cores(), gloo_rocm::core_quota()};
}

std::string Application::encode() const {
  WireWriter writer;
  writer.put(applicant.group_size).put(applicant.terms).put(core_quota);
  write_member(writer.put<std::uint8_t>(has_claimed ? 1 : 0), applicant.member);
  writer.put(static_cast<std::uint32_t>(cores.size()));
  for (const int core : cores) writer.put(static_cast<std::uint16_t>(core));
  return writer.bytes();
}

Application Application::decode(const Greeting& greeting) {
  WireReader reader(greeting.body);
  Application result;
  result.applicant.rank = greeting.from;
  result.applicant.group_size = reader.get<int>();
  result.applicant.terms = reader.get_string();
  result.core_quota = reader.get<int>();
  result.has_claimed = reader.get<std::uint8_t>() != 0;
  result.applicant.member = read_member(reader);
  for (auto left = reader.get<std::uint32_t>(); left > 0; --left) {
    result.cores.push_back(reader.get<std::uint16_t>());
  }
  return result;
}

}  // namespace gloo_rocm
