// A request is a byte for its verb and then its arguments. A string follows its length in 64 bits,
// and integers travel as they lie in memory. PyTorch's two servers, libuv and legacy, both speak
// it.
#include "rendezvous/stores/torch_store.h"

#include <cstdint>
#include <string>
#include <vector>

#include "gloo_rocm/error.h"
#include "rendezvous/stores/remote_store.h"
#include "rendezvous/stores/server_address.h"
#include "rendezvous/stores/torch_replies.h"
#include "support/host.h"
#include "support/text.h"
#include "support/wire.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;
using torch_store::receive_check;
using torch_store::receive_count;
using torch_store::receive_value;

enum class Query : std::uint8_t {
  validate = 0,
  set = 1,
  compare_set = 2,
  check = 5,
  count_keys = 7,
  delete_key = 8,
  old_count_keys = 6,  // Before `validate` came, in PyTorch 2.2, and moved the others up.
};

constexpr std::uint32_t kMagic = 0x3c85f7ce;

std::string encode(Query verb) {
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
  return WireWriter().put(Query::check).put<std::uint64_t>(1).bytes() + encode_key(key);
}

bool is_old_server(const Endpoint& endpoint, Deadline deadline) {
  try {
    const Descriptor socket = connect_to(endpoint, deadline);
    send_all(socket.get(), encode(Query::old_count_keys), deadline);
    receive_count({socket.get(), deadline});
    return true;
  } catch (const ConnectionError&) {
    return false;
  }
}

class TorchStore final : public RemoteStore {
 public:
  TorchStore(const TorchStoreUrl& url, milliseconds timeout)
      : RemoteStore({.name = describe(url),
                     .advice = "Check that torchrun is running on that host and that no firewall "
                               "blocks the port, or set GLOO_ROCM_STORE to meet elsewhere.",
                     .largest_entry = torch_store::kLargestValue},
                    timeout),
        url_(url) {}

 private:
  std::vector<Endpoint> addresses() override { return addresses_of(url_.server); }

  // An old server takes this for a set, and the magic and the four bytes after it for the length of
  // its key. With four of these verbs no machine can allocate that, so it hangs up unharmed.
  void greet(StoreLine line, const Endpoint& endpoint) override {
    constexpr int kQuestions = 4;
    WireWriter greeting;
    greeting.put(Query::validate).put(kMagic);
    for (int i = 0; i < kQuestions; ++i) greeting.put(Query::count_keys);
    try {
      send_all(line.socket, greeting.bytes(), line.deadline);
      for (int i = 0; i < kQuestions; ++i) receive_count(line);
    } catch (const ConnectionError&) {
      if (line.deadline.has_passed() || !is_old_server(endpoint, line.deadline)) throw;
      throw Error(concat("the store ", describe(url_),
                         " belongs to a PyTorch older than 2.2, whose protocol is not supported. "
                         "Set GLOO_ROCM_STORE to tcp://host:port with another port than "
                         "MASTER_PORT, or to file:///directory."));
    }
  }

  // A set has no reply, so a check follows to show that it has arrived.
  void write(StoreLine line, const std::string& key, const std::string& value) override {
    send_all(line.socket, encode(Query::set) + encode_key(key) + encode(value) + encode_check(key),
             line.deadline);
    receive_check(line);
  }

  // The legacy server hangs up on a get of a missing key. A compare-and-set that cannot match
  // changes nothing, and returns the key's value, or the expected one if there is none.
  std::string read(StoreLine line, const std::string& key) override {
    send_all(line.socket,
             encode(Query::compare_set) + encode_key(key) + encode(no_value_) + encode(no_value_),
             line.deadline);
    const std::string value = receive_value(line);
    return value == no_value_ ? "" : value;
  }

  void erase(StoreLine line, const std::string& key) override {
    send_all(line.socket, encode(Query::delete_key) + encode_key(key), line.deadline);
    receive_count(line);
  }

  bool look(StoreLine line, const std::string& key, milliseconds /*patience*/) override {
    send_all(line.socket, encode_check(key), line.deadline);
    return receive_check(line);
  }

  TorchStoreUrl url_;
  std::string no_value_ = random_hex(16);
};

}  // namespace

std::unique_ptr<Store> open_torch_store(const TorchStoreUrl& url, milliseconds timeout) {
  return std::make_unique<TorchStore>(url, timeout);
}

}  // namespace gloo_rocm
