#include "rendezvous/application.h"

#include "support/host.h"
#include "support/text.h"

namespace gloo_rocm {

Application Application::of(const Applicant& self) {
  return {self, usable_cores(), gloo_rocm::core_quota()};
}

std::string Application::encode() const {
  WireWriter writer;
  writer.put(applicant.group_size).put(applicant.terms).put(core_quota);
  writer.put<std::uint8_t>(has_waited_long ? 1 : 0);
  write_member(writer, applicant.member);
  applicant.job.write(writer);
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
  result.has_waited_long = reader.get<std::uint8_t>() != 0;
  result.applicant.member = read_member(reader);
  result.applicant.job = JobId::read(reader);
  for (auto left = reader.get<std::uint32_t>(); left > 0; --left) {
    result.cores.push_back(reader.get<std::uint16_t>());
  }
  return result;
}

std::string encode_roster(const std::vector<Member>& members) {
  WireWriter writer;
  writer.put(Answer::roster);
  for (const Member& member : members) write_member(writer, member);
  return writer.bytes();
}

std::vector<Member> read_roster(WireReader& reader, int group_size) {
  std::vector<Member> members(static_cast<std::size_t>(group_size));
  for (Member& member : members) member = read_member(reader);
  return members;
}

std::string encode_refusal(const Failure& failure, int sender) {
  WireWriter writer;
  failure.write(writer.put(Answer::refusal).put(sender));
  return writer.bytes();
}

Failure read_refusal(WireReader& reader) {
  const int sender = reader.get<int>();
  if (sender < 0) throw ConnectionError("a refusal comes from no rank");
  return Failure::read(reader, sender);
}

std::string Referral::encode() const {
  WireWriter writer;
  write_member(writer.put(Answer::referral).put(rank), member);
  return writer.bytes();
}

Referral Referral::read(WireReader& reader) {
  return {reader.get<std::int32_t>(), read_member(reader)};
}

std::string Report::encode() const {
  return WireWriter().put(kind).put(rank).put(error.substr(0, kLongest / 2)).bytes();
}

Report Report::decode(WireReader reader) {
  return {reader.get<Kind>(), reader.get<std::int32_t>(), reader.get_string()};
}

Failure Report::as_failure(const Member& member) const {
  const std::string fate =
      kind == Kind::died ? " died while the group was assembling" : " failed: " + error;
  return {Failure::Kind::peer, describe(rank, member) + fate, rank};
}

}  // namespace gloo_rocm
