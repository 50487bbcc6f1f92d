// The protocol of PyTorch's TCPStore, which both its servers (libuv and legacy) speak: a request is
// a byte for its verb, and then its arguments. A string follows its 64-bit length. Integers are in
// the host's byte order.
#include "rendezvous/stores/torch_store.h"

#include "support/host.h"
#include "support/text.h"
#include "support/wire.h"

namespace gloo_rocm {
namespace {

enum class TorchVerb : std::uint8_t {
  validate = 0,
  set = 1,
  compare_set = 2,
  check = 5,
  count_keys = 7,
  delete_key = 8,
};

constexpr std::uint32_t kTorchMagic = 0x3c85f7ce;
constexpr std::size_t kLargestValue = std::size_t{8} << 20;  // The libuv server's limit.
constexpr const char* kNoTorchStore = "it is not a PyTorch store";

std::string receive(StoreSocket server, std::size_t size) {
  std::string bytes;
  while (!receive_up_to(server.socket, bytes, size)) {
    wait_until_ready(server.socket, POLLIN, server.deadline);
  }
  return bytes;
}

template <class Integer>
Integer receive(StoreSocket server) {
  return WireReader(receive(server, sizeof(Integer))).get<Integer>();
}

// Real counts and lengths are small. Eight bytes of another protocol's text are a huge number.
std::uint64_t receive_count(StoreSocket server, std::uint64_t most = UINT32_MAX) {
  const auto count = receive<std::uint64_t>(server);
  if (count > most) throw ConnectionError(kNoTorchStore);
  return count;
}

// Whether the key that was asked about is there.
bool receive_check(StoreSocket server) {
  const auto is_missing = receive<std::uint8_t>(server);
  if (is_missing > 1) throw ConnectionError(kNoTorchStore);
  return is_missing == 0;
}

std::string encode(TorchVerb verb) {
  return WireWriter().put(verb).bytes();
}

std::string encode(const std::string& text) {
  return WireWriter().put<std::uint64_t>(text.size()).bytes() + text;
}

// TORCHELASTIC_RESTART_COUNT has no place in the prefix: each agent counts only the failures on its
// own node, so the ranks of one attempt may see different numbers.
std::string encode_key(const std::string& key) {
  return encode("/gloo_rocm/" + key);
}

std::string encode_check(const std::string& key) {
  return WireWriter().put(TorchVerb::check).put<std::uint64_t>(1).bytes() + encode_key(key);
}

class TorchStore final : public ExternalStore {
 public:
  TorchStore(const TorchStoreUrl& url, std::chrono::milliseconds timeout)
      : ExternalStore(
            {.name = describe(url),
             .advice = "Check that torchrun, of PyTorch 2.2 or later, is running on that "
                       "host and that no firewall blocks the port, or set GLOO_ROCM_STORE "
                       "to meet elsewhere.",
             .largest_entry = kLargestValue},
            url.server, timeout) {}

 private:
  // A server before PyTorch 2.2 takes `validate` for a set, and the next eight bytes for the length
  // of a key. Four count_keys requests make that length too large to allocate, so such a server
  // closes the connection and is not harmed.
  void log_in(StoreSocket server) override {
    constexpr int kRequests = 4;
    WireWriter opening;
    opening.put(TorchVerb::validate).put(kTorchMagic);
    for (int i = 0; i < kRequests; ++i) opening.put(TorchVerb::count_keys);
    send_all(server.socket, opening.bytes(), server.deadline);
    for (int i = 0; i < kRequests; ++i) receive_count(server);
  }

  std::string exchange(StoreSocket server, const StoreRequest& request) override {
    return call_torch_store(server, request);
  }
};

}  // namespace

std::string call_torch_store(StoreSocket server, const StoreRequest& request) {
  const auto& [verb, key, value] = request;
  const auto send = [server](const std::string& bytes) {
    send_all(server.socket, bytes, server.deadline);
  };
  if (verb == StoreRequest::Verb::get) {
    // The legacy server closes the connection on a get of a missing key. A compare-and-set that
    // cannot match changes nothing, and returns the key's value, or the expected value if the key
    // has no value.
    const std::string no_value = random_hex(16);
    send(encode(TorchVerb::compare_set) + encode_key(key) + encode(no_value) + encode(no_value));
    const std::string found = receive(server, receive_count(server, kLargestValue));
    return found == no_value ? "" : found;
  }
  if (verb == StoreRequest::Verb::remove) {
    send(encode(TorchVerb::delete_key) + encode_key(key));
    return concat(receive_count(server));
  }
  // A set has no reply, so a check follows to show that it has arrived.
  const bool is_set = verb == StoreRequest::Verb::set;
  send((is_set ? encode(TorchVerb::set) + encode_key(key) + encode(value) : "") +
       encode_check(key));
  return receive_check(server) ? "1" : "";
}

std::unique_ptr<Store> open_torch_store(const TorchStoreUrl& url,
                                        std::chrono::milliseconds timeout) {
  return std::make_unique<TorchStore>(url, timeout);
}

}  // namespace gloo_rocm
