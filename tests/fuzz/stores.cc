// What a store's client or server reads from its socket, and the URLs that name a store.
#include <sys/socket.h>

#include <array>

#include "rendezvous/stores/redis_protocol.h"
#include "rendezvous/stores/store_url.h"
#include "rendezvous/stores/tcp_store_protocol.h"
#include "rendezvous/stores/torch_replies.h"
#include "tests/fuzz/target.h"

namespace gloo_rocm::fuzz {
namespace {

using tcp_store::Dialogue;
using tcp_store::Hello;
using tcp_store::Reply;
using tcp_store::Request;
using tcp_store::Verb;

// A socket whose other end has said `input`, and will say no more.
class Recording {
 public:
  explicit Recording(const std::string& input) {
    std::array<int, 2> ends{};
    expect(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0,
           "there are sockets");
    near_ = Descriptor(ends[0]);
    far_ = Descriptor(ends[1]);
    send_all(far_.get(), input, Deadline::passed());
    ::shutdown(far_.get(), SHUT_WR);
  }

  // A parser that waits for more has hung.
  StoreLine line() const { return {near_.get(), Deadline::never()}; }

  WireReader next(std::size_t limit) const {
    return receive_message(near_.get(), limit, Deadline::never());
  }

 private:
  Descriptor near_;
  Descriptor far_;
};

// A greeting and two messages, without a secret.
template <class Message>
void read_dialogue(const std::string& input) {
  const Recording recording(input);
  const Hello hello = Hello::decode(recording.next(tcp_store::kMaxGreeting));
  Dialogue dialogue({}, hello, hello);
  for (int i = 0; i < 2; ++i) {
    const WireReader bytes = dialogue.open(recording.next(tcp_store::kMaxMessage));
    expect_round_trip(bytes.bytes(), [](const std::string& encoded) {
      return Message::decode(WireReader(encoded)).encode();
    });
    if constexpr (std::is_same_v<Message, Request>) {
      expect(Deadline::after(Request::decode(bytes).patience) > Deadline::passed(),
             "no patience makes the clock wrap");
    }
  }
}

template <class Message>
std::string dialogue_of(const Message& first, const Message& second) {
  Dialogue dialogue;
  WireWriter writer;
  writer.put(dialogue.close(Hello{.nonce = "nonce"}.encode()));
  return writer.put(dialogue.close(first.encode())).put(dialogue.close(second.encode())).bytes();
}

void read_redis_reply(const std::string& input) {
  const redis::Reply reply = redis::call(Recording(input).line(), {"GET", "key"});
  expect(input.find(reply.text) != input.npos, "a reply's text was sent");
  expect(reply.is_error == input.starts_with('-'), "only an error is an error");
}

void read_torch_replies(const std::string& input) {
  const Recording recording(input);
  torch_store::receive_count(recording.line());
  torch_store::receive_check(recording.line());
  const std::string value = torch_store::receive_value(recording.line());
  expect(input.substr(2 * sizeof(std::uint64_t) + 1).starts_with(value), "a value was sent");
}

void read_store_url(const std::string& input) {
  const StoreUrl url = parse_store_url("GLOO_ROCM_STORE", input);
  const std::string plain = describe(url);
  if (const auto* file = std::get_if<FileStoreUrl>(&url)) {
    expect(file->directory.starts_with('/') && file->directory.find('\0') == plain.npos,
           "a directory is an absolute path");
  } else if (std::holds_alternative<TcpStoreUrl>(url)) {
    expect_round_trip(plain, [](const std::string& text) {
      return describe(parse_store_url("GLOO_ROCM_STORE", text));
    });
  }
}

}  // namespace

std::vector<Target> store_targets() {
  const Request wait{Verb::wait, "key", "", std::chrono::seconds(4)};
  WireWriter torch;
  torch.put<std::uint64_t>(2).put<std::uint8_t>(0).put<std::uint64_t>(5);
  return {
      {"store_request",
       read_dialogue<Request>,
       {dialogue_of(Request{Verb::set, "key", "value"}, wait)}},
      {"store_reply", read_dialogue<Reply>, {dialogue_of(Reply{true, "value"}, Reply{})}},
      {"redis",
       read_redis_reply,
       {"+OK\r\n", "-NOAUTH no\r\n", ":12\r\n", "$5\r\nvalue\r\n", "$-1\r\n"}},
      {"torch", read_torch_replies, {torch.bytes() + "value"}},
      {"store_url",
       read_store_url,
       {"file:///tmp/a%20b", "FILE://localhost/tmp/", "tcp://node7:29500", "tcp://[::1]:1",
        "redis://user:pass%40@127.0.0.1:6379/prefix"}},
  };
}

}  // namespace gloo_rocm::fuzz
