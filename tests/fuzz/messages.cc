// What ranks say to each other outside their links: to start, to pass on an error, to shrink and to
// tell their status.

#include <cstring>

#include "gloo_rocm/fault/flight_recorder.h"
#include "gloo_rocm/fault/paxos.h"
#include "gloo_rocm/status/findings.h"
#include "gloo_rocm/status/protocol.h"
#include "gloo_rocm/status/stragglers.h"
#include "rendezvous/bootstrap_protocol.h"
#include "rendezvous/group_address.h"
#include "support/hash.h"
#include "tests/fuzz/target.h"

namespace gloo_rocm::fuzz {
namespace {

constexpr int kGroupSize = 3;

PeerInfo some_peer() {
  return {.host_name = "node7",
          .host_identity = "boot",
          .pid = 4121,
          .endpoints = {*Endpoint::parse("127.0.0.1", 4000), *Endpoint::parse("::1", 4001)},
          .advertised = {*Endpoint::parse("127.0.0.2", 4002)},
          .local_name = "name"};
}

template <class Writable>
std::string written(const Writable& message) {
  WireWriter writer;
  message.write(writer);
  return writer.bytes();
}

std::string recode_hello(const std::string& bytes) {
  const auto [hello, token_id] = Hello::decode(WireReader(bytes));
  return hello.sign(Token(token_id));
}

std::string recode_hello_reply(const std::string& bytes) {
  return HelloReply::decode(WireReader(bytes)).encode();
}

std::string recode_unique_id(const std::string& bytes) {
  const UniqueId id = UniqueId::decode(bytes);
  expect(id.root.endpoints.empty() || !routes_to(id.root, some_peer()).empty(),
         "a rank that listens has a route");
  return id.sign(HmacKey());
}

// The input and the result lack the checksum that comes first, which the fuzzer could not guess.
constexpr std::size_t kChecksumBytes = sizeof(std::uint32_t);

std::string without_checksum(const GroupId::Bytes& id) {
  return {reinterpret_cast<const char*>(&id[kChecksumBytes]), id.size() - kChecksumBytes};
}

std::string recode_group_address(const std::string& bytes) {
  GroupId::Bytes id{};
  bytes.copy(reinterpret_cast<char*>(&id[kChecksumBytes]), id.size() - kChecksumBytes);
  const auto checksum = static_cast<std::uint32_t>(fnv1a(without_checksum(id)));
  std::memcpy(id.data(), WireWriter().put(checksum).bytes().data(), kChecksumBytes);
  const GroupAddress address = GroupAddress::decode(id);
  expect(!address.routes().empty(), "a group's ID has a route");
  return without_checksum(address.encode());
}

std::string recode_join_request(const std::string& bytes) {
  return JoinRequest::decode({.body = bytes}).to_hello().body;
}

std::string recode_report(const std::string& bytes) {
  return Report::decode(WireReader(bytes)).encode();
}

std::string recode_answer(const std::string& bytes) {
  WireReader reader(bytes);
  switch (reader.get<Answer>()) {
    case Answer::peer_table: return encode_peer_table(read_peer_table(reader, kGroupSize));
    case Answer::error: return encode_error(read_error(reader), 0);
    case Answer::redirect: return Redirect::read(reader).encode();
  }
  throw ConnectionError("an unknown answer");
}

std::string recode_error(const std::string& bytes) {
  WireReader reader(bytes);
  const RemoteError error = RemoteError::read(reader, 1);
  expect(error.is_forwarded(), "an error that was read is not announced again");
  try {
    error.raise("barrier #1 failed");
  } catch (const Error&) {
    return written(error);
  }
}

std::string recode_flight_record(const std::string& bytes) {
  WireReader reader(bytes);
  const FlightRecord status = FlightRecord::read(reader, kGroupSize);
  for (const int rank : status.awaited) {
    expect(rank >= 0 && rank < kGroupSize, "an awaited rank is in the group");
  }
  for (const CallHeader& call : status.calls) {
    if (!status.calls.front().agrees_with(call)) {
      describe_disagreement("rank 0", status.calls.front(), "rank 1", call);
    }
  }
  return written(status);
}

std::string written_report(const RankReport& report) {
  WireWriter writer;
  write_report(writer, report);
  return writer.bytes();
}

std::string recode_rank_report(const std::string& bytes) {
  WireReader reader(bytes);
  const RankReport report = read_report(reader, kGroupSize);
  list_findings({.job = "",
                 .job_id = "",
                 .name = "",
                 .ranks = std::vector(kGroupSize, report.status),
                 .stragglers = find_stragglers({{0, report.recent}, {1, report.recent}, {2, {}}})});
  return written_report(report);
}

std::string written_group(const GroupStatus& group) {
  WireWriter writer;
  write_group(writer, group);
  return writer.bytes();
}

std::string recode_group_status(const std::string& bytes) {
  WireReader reader(bytes);
  return written_group(read_group(reader));
}

template <class Readable>
std::string recode(const std::string& bytes) {
  WireReader reader(bytes);
  return written(Readable::read(reader));
}

template <std::string (*Recode)(const std::string&)>
void round_trip(const std::string& input) {
  expect_round_trip(input, Recode);
}

// The label of an unexpected frame goes into an error message unchecked.
void describe_label(const std::string& input) {
  WireReader reader(input);
  Label label{};
  for (std::uint64_t& word : label) word = reader.get<std::uint64_t>();
  const CallHeader found = CallHeader::of(label);
  for (const Form form : {Form::plain, Form::uneven}) {
    const CallHeader expected{
        1, 0, {.count = 4, .collective = Collective::all_to_all, .form = form}};
    describe_disagreement("rank 0", expected, "rank 1", found);
  }
}

}  // namespace

std::vector<FuzzTarget> message_targets() {
  const PeerInfo info = some_peer();
  const JoinRequest request{{1, kGroupSize, info, "tcp"}, {{0, 1, 5}, {{7, 2}}}};
  const RemoteError death = RemoteError::peer(2, "rank 2 has died");
  const RemoteError timeout = RemoteError::timeout("rank 1 is late", {1, 2});
  const CallHeader call{
      1, 0, {.count = 3, .collective = Collective::all_to_all, .form = Form::uneven}};
  const Label label = call.label();
  const Proposal proposal{7, {0, 2}};
  const std::chrono::seconds second(1);
  const RankReport report{{.call = "barrier #1",
                           .awaited = {2},
                           .time_waiting = second,
                           .statistics = {.waited_for = {{2, second}}}},
                          {second, {second, second}, {{2, {second, second}}}}};
  return {
      {"hello",
       round_trip<recode_hello>,
       {Hello{Purpose::link, 1, 0, "/group", "body", "nonce"}.sign(Token("job"))}},
      {"hello_reply",
       round_trip<recode_hello_reply>,
       {HelloReply{HelloReply::Code::accept, "info", "nonce"}.encode()}},
      {"unique_id",
       round_trip<recode_unique_id>,
       {UniqueId{"job", info, JobId("name")}.sign(HmacKey())}},
      {"group_address",
       round_trip<recode_group_address>,
       {without_checksum(GroupAddress::at(info.endpoints).encode())}},
      {"join_request", round_trip<recode_join_request>, {request.to_hello().body}},
      {"report", round_trip<recode_report>, {Report{Report::Kind::failed, 1, "why"}.encode()}},
      {"answer",
       round_trip<recode_answer>,
       {encode_peer_table({info, {}, info}), encode_error(death, 0), Redirect{1, info}.encode()}},
      {"error", round_trip<recode_error>, {written(death), written(timeout)}},
      {"rank_report", round_trip<recode_rank_report>, {written_report(report)}},
      {"group_status",
       round_trip<recode_group_status>,
       {written_group({"job", "id", "world", {report.status, {}, {}}, {{2, 0.5}}, {"finding"}})}},
      {"greeting", round_trip<recode<Greeting>>, {written(Greeting{{"key"}, {"starting"}})}},
      {"status_request",
       round_trip<recode<StatusRequest>>,
       {written(StatusRequest{second, {"key"}})}},
      {"flight_record",
       round_trip<recode_flight_record>,
       {written(FlightRecord{{call, CallHeader{}}, true, {0, 2}})}},
      {"proposal", round_trip<recode<Proposal>>, {written(proposal)}},
      {"acceptor_state",
       round_trip<recode<AcceptorState>>,
       {written(AcceptorState{{}, true, true, false, 7, proposal, {1}, {1}})}},
      {"agreement_request",
       round_trip<recode<AgreementRequest>>,
       {written(AgreementRequest{{}, proposal, {{}, {}, {1}}})}},
      {"label", describe_label, {WireWriter().put(label[0]).put(label[1]).put(label[2]).bytes()}},
  };
}

}  // namespace gloo_rocm::fuzz
