// What ranks say to each other outside their links: to start, to pass on a failure and to shrink.
#include "gloo_rocm/fault/flight_recorder.h"
#include "gloo_rocm/mesh/council.h"
#include "rendezvous/application.h"
#include "rendezvous/invitation.h"
#include "tests/fuzz/target.h"

namespace gloo_rocm::fuzz {
namespace {

constexpr int kGroupSize = 3;

Member some_member() {
  return {.host_name = "node7",
          .host_identity = "boot",
          .pid = 4121,
          .endpoints = {*Endpoint::parse("127.0.0.1", 4000), *Endpoint::parse("::1", 4001)},
          .advertised = {*Endpoint::parse("127.0.0.2", 4002)},
          .local_name = "door"};
}

template <class Writable>
std::string written(const Writable& message) {
  WireWriter writer;
  message.write(writer);
  return writer.bytes();
}

// Without a secret all tags are zeros, so the fuzzer gets past the seal as a rank would.
std::string recode_greeting(const std::string& bytes) {
  const Token token("job");
  const Greeting greeting = Greeting::decode(token.seal.open(WireReader(bytes)), token);
  return greeting.encode();
}

std::string recode_invitation(const std::string& bytes) {
  const Invitation invitation = Invitation::decode(bytes);
  expect(invitation.host.endpoints.empty() || !routes_to(invitation.host, some_member()).empty(),
         "a member that listens has a route");
  return invitation.encode();
}

std::string recode_application(const std::string& bytes) {
  return Application::decode({.token = {}, .body = bytes, .nonce = {}}).encode();
}

std::string recode_report(const std::string& bytes) {
  return Report::decode(WireReader(bytes)).encode();
}

std::string recode_answer(const std::string& bytes) {
  WireReader reader(bytes);
  switch (reader.get<Answer>()) {
    case Answer::roster: return encode_roster(read_roster(reader, kGroupSize));
    case Answer::refusal: return encode_refusal(read_refusal(reader), 0);
    case Answer::referral: return Referral::read(reader).encode();
  }
  throw ConnectionError("an unknown answer");
}

std::string recode_failure(const std::string& bytes) {
  WireReader reader(bytes);
  const Failure failure = Failure::read(reader, 1);
  expect(failure.is_hearsay(), "a failure that was read is not announced again");
  try {
    failure.raise("barrier #1 failed");
  } catch (const Error&) {
    return written(failure);
  }
}

std::string recode_status(const std::string& bytes) {
  WireReader reader(bytes);
  const Status status = Status::read(reader, kGroupSize);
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

template <class Readable>
std::string recode(const std::string& bytes) {
  WireReader reader(bytes);
  return written(Readable::read(reader));
}

template <std::string (*Recode)(const std::string&)>
void round_trip(const std::string& input) {
  expect_round_trip(input, Recode);
}

// Nothing checks the label of an unexpected frame before it is put into words.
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

std::vector<Target> handshake_targets() {
  const Member member = some_member();
  const Application application{{1, kGroupSize, member, "tcp"}, {0, 1, 5}, 2};
  const Failure death(Failure::Kind::peer, "rank 2 has died", 2);
  const Failure timeout = Failure::timeout("rank 1 is late", {1, 2});
  const CallHeader call{
      1, 0, {.count = 3, .collective = Collective::all_to_all, .form = Form::uneven}};
  const Label label = call.label();
  const Motion motion{7, {0, 2}};
  return {
      {"greeting",
       round_trip<recode_greeting>,
       {Greeting{Token("job"), Purpose::link, 1, 0, "body", "nonce"}.encode()}},
      {"invitation",
       round_trip<recode_invitation>,
       {Invitation{"job", member, JobId("name")}.encode()}},
      {"application", round_trip<recode_application>, {application.encode()}},
      {"report", round_trip<recode_report>, {Report{Report::Kind::failed, 1, "why"}.encode()}},
      {"answer",
       round_trip<recode_answer>,
       {encode_roster({member, {}, member}), encode_refusal(death, 0),
        Referral{1, member}.encode()}},
      {"failure", round_trip<recode_failure>, {written(death), written(timeout)}},
      {"status", round_trip<recode_status>, {written(Status{{call, CallHeader{}}, true, {0, 2}})}},
      {"motion", round_trip<recode<Motion>>, {written(motion)}},
      {"record", round_trip<recode<Record>>, {written(Record{true, true, false, 7, motion, {1}})}},
      {"label", describe_label, {WireWriter().put(label[0]).put(label[1]).put(label[2]).bytes()}},
  };
}

}  // namespace gloo_rocm::fuzz
