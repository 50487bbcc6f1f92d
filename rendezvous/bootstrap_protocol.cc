#include "rendezvous/bootstrap_protocol.h"

#include "support/text.h"

namespace gloo_rocm {

RemoteError duplicate_rank(const std::string& first, const std::string& second) {
  return RemoteError::mismatch(
      "two ranks have one number: ", first, " and ", second,
      ". If they are of two jobs or groups, give each its own store or GLOO_ROCM_JOB");
}

std::string UniqueId::sign(const HmacKey& job_key) const {
  WireWriter writer;
  write_peer(writer.put(kProtocolVersion).put(token), root);
  job.write(writer);
  return job_key.derive("unique ID").sign(writer.bytes());
}

bool UniqueId::verify(const HmacKey& job_key, const std::string& text) {
  return job_key.derive("unique ID").verify(text);
}

UniqueId UniqueId::decode(const std::string& text) {
  WireReader reader(text);
  if (const auto version = reader.get<std::uint32_t>(); version != kProtocolVersion)
    throw ConnectionError(concat("its protocol version is ", version, ", not ", kProtocolVersion));
  return {reader.get_string(), read_peer(reader), JobId::read(reader)};
}

bool UniqueId::is_for(const Participant& self, const std::string& text) try {
  return verify(self.key, text) && decode(text).job.matches(self.job);
} catch (const ConnectionError&) {
  return false;
}

JoinRequest JoinRequest::of(const Participant& self) {
  return {self, CpuAllowance::of_this_thread()};
}

Hello JoinRequest::to_hello() const {
  WireWriter writer;
  write_peer(writer.put(from.group_size), from.info);
  from.job.write(writer.put(from.config));
  cpu.write(writer);
  writer.put(has_waited_long).put(id);
  return {.purpose = Purpose::join, .from = from.rank, .body = writer.bytes()};
}

JoinRequest JoinRequest::decode(const Hello& hello) {
  WireReader reader(hello.body);
  return {
      {hello.from, reader.get<int>(), read_peer(reader), reader.get_string(), JobId::read(reader)},
      CpuAllowance::read(reader),
      reader.get<bool>(),
      reader.get_string()};
}

std::string encode_peer_table(const std::vector<PeerInfo>& peers) {
  WireWriter writer;
  writer.put(Answer::peer_table);
  for (const PeerInfo& peer : peers) write_peer(writer, peer);
  return writer.bytes();
}

std::vector<PeerInfo> read_peer_table(WireReader& reader, int group_size) {
  std::vector<PeerInfo> peers(static_cast<std::size_t>(group_size));
  for (PeerInfo& peer : peers) peer = read_peer(reader);
  return peers;
}

std::string encode_error(const RemoteError& error, int sender) {
  WireWriter writer;
  error.write(writer.put(Answer::error).put(sender));
  return writer.bytes();
}

RemoteError read_error(WireReader& reader) {
  const int sender = reader.get<int>();
  if (sender < 0) throw ConnectionError("an error comes from no rank");
  return RemoteError::read(reader, sender);
}

std::string Redirect::encode() const {
  WireWriter writer;
  write_peer(writer.put(Answer::redirect).put(rank), info);
  return writer.bytes();
}

Redirect Redirect::read(WireReader& reader) {
  return {reader.get<std::int32_t>(), read_peer(reader)};
}

std::string Report::encode() const {
  return WireWriter().put(kind).put(rank).put(error.substr(0, kLongest / 2)).bytes();
}

Report Report::decode(WireReader reader) {
  return {reader.get<Kind>(), reader.get<std::int32_t>(), reader.get_string()};
}

RemoteError Report::as_error(const PeerInfo& info) const {
  return RemoteError::peer(
      rank, describe(rank, info),
      kind == Kind::died ? " died while the group was assembling" : " failed: ", error);
}

}  // namespace gloo_rocm
