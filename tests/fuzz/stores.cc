// What a store's client or a control connection reads from its socket, and the URLs that name a
// store.
#include <sys/socket.h>

#include <array>

#include "control/connection.h"
#include "rendezvous/stores/redis_store.h"
#include "rendezvous/stores/torch_store.h"
#include "tests/fuzz/target.h"

namespace gloo_rocm::fuzz {
namespace {

// A socket whose other end has sent `input`, and has shut down.
class InputSocket {
 public:
  explicit InputSocket(const std::string& input) {
    std::array<int, 2> ends{};
    expect(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0,
           "there are sockets");
    near_ = Descriptor(ends[0]);
    far_ = Descriptor(ends[1]);
    send_all(far_.get(), input, Deadline::passed());
    ::shutdown(far_.get(), SHUT_WR);
  }

  // There is no deadline, so a parser that waits for more input shows as a hang.
  StoreSocket server() const { return {near_.get(), Deadline::never()}; }

  Connection connection() { return Connection(std::move(near_)); }

 private:
  Descriptor near_;
  Descriptor far_;
};

// Without a secret all tags are zeros, so the fuzzer gets past the signatures as a rank would.
void read_frames(const std::string& input) {
  InputSocket socket(input);
  Connection connection = socket.connection();
  for (int i = 0; i < 2; ++i) {
    const std::optional<WireReader> message = connection.receive(100);
    expect(message && input.find(message->bytes()) != input.npos, "a message was sent");
    connection.start_signing(HmacKey(), /*is_client=*/true);
  }
}

void read_redis_reply(const std::string& input) {
  const RedisReply reply = call_redis(InputSocket(input).server(), {"GET", "key"});
  expect(input.find(reply.text) != input.npos, "a reply's text was sent");
  expect(reply.is_error == input.starts_with('-'), "only an error is an error");
}

void read_torch_replies(const std::string& input) {
  const InputSocket socket(input);
  call_torch_store(socket.server(), {StoreRequest::Verb::remove, "key"});
  call_torch_store(socket.server(), {StoreRequest::Verb::check, "key"});
  const std::string value = call_torch_store(socket.server(), {StoreRequest::Verb::get, "key"});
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

std::vector<FuzzTarget> store_targets() {
  WireWriter torch;
  torch.put<std::uint64_t>(2).put<std::uint8_t>(0).put<std::uint64_t>(5);
  return {
      {"connection",
       read_frames,
       {WireWriter().put("plain").put(HmacKey().sign("signed")).bytes()}},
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
