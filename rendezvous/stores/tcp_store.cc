#include "rendezvous/stores/tcp_store.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "gloo_rocm/error.h"
#include "support/parse.h"
#include "support/socket.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;
using tcp_store::Reply;
using tcp_store::Request;
using tcp_store::Verb;

constexpr Clock::duration kFirstPause = 500us;
constexpr Clock::duration kLongestPause = 250ms;

// An address that drops packets must leave time for the host's other addresses.
constexpr Clock::duration kTimeToConnect = 4s;

// How far past its deadline an exchange may run. Even a wait of no time takes a round trip.
constexpr milliseconds kGrace = 250ms;

milliseconds time_left(Deadline deadline) {
  return std::chrono::ceil<milliseconds>(deadline.remaining());
}

Descriptor listen_for(const TcpStoreUrl& url) {
  try {
    const std::optional<Endpoint> loopback = loopback_endpoint(url);
    return loopback ? listen_on(*loopback) : listen_everywhere(url.port);
  } catch (const Error& error) {
    throw Error(concat("rank 0 cannot serve the store ", describe(url), ": ", error.what(),
                       ". Set GLOO_ROCM_STORE to tcp://host:port with a free port, or to "
                       "file:///directory. (Under torchrun, its agent holds MASTER_PORT.)"));
  }
}

// A name that is unknown now may yet appear: clusters publish a container's name once it runs.
std::vector<Endpoint> resolve(const TcpStoreUrl& url) {
  try {
    return Endpoint::resolve(url.host, url.port);
  } catch (const Error& error) {
    throw ConnectionError(error.what());
  }
}

void exchange_greetings(int socket, const TcpStoreUrl& url, Deadline deadline) {
  send_message(socket, tcp_store::greeting(), deadline);
  const std::uint32_t version =
      tcp_store::read_greeting(receive_message(socket, tcp_store::kMaxGreeting, deadline));
  if (version == tcp_store::kVersion) return;
  throw MismatchError(concat("the store ", describe(url), " speaks version ", version,
                             " of its protocol and this rank version ", tcp_store::kVersion,
                             ". Run the same release of gloo_rocm on all ranks."));
}

}  // namespace

std::optional<Endpoint> loopback_endpoint(const TcpStoreUrl& url) {
  const bool is_localhost = to_lower(url.host) == "localhost";
  const auto endpoint = Endpoint::parse(is_localhost ? "127.0.0.1" : url.host, url.port);
  return endpoint && endpoint->is_loopback() ? endpoint : std::nullopt;
}

TcpStore::TcpStore(TcpStoreUrl url, bool serves, milliseconds timeout)
    : url_(std::move(url)),
      timeout_(timeout),
      first_contact_(Deadline::after(timeout)),
      local_endpoint_(loopback_endpoint(url_)) {
  if (!serves) return;
  server_.emplace(listen_for(url_));
  if (!local_endpoint_) local_endpoint_ = Endpoint::parse("127.0.0.1", url_.port);
}

void TcpStore::set(const std::string& key, const std::string& value) {
  ask({Verb::set, key, value}, Deadline::after(timeout_));
}

std::string TcpStore::get(const std::string& key) {
  return ask({Verb::get, key}, Deadline::after(timeout_)).value;
}

void TcpStore::remove(const std::string& key) {
  ask({Verb::remove, key}, Deadline::after(timeout_));
}

bool TcpStore::wait(const std::string& key, milliseconds timeout) {
  const Deadline deadline = Deadline::after(timeout);
  // A caller that began counting the same timeout a moment before we did must get the reason too.
  if (first_contact_ && first_contact_->remaining() - kGrace <= deadline.remaining()) {
    ask({Verb::get, key}, *first_contact_);
  }
  const std::optional<Reply> reply = try_ask({Verb::wait, key}, deadline);
  return reply && reply->found;
}

std::optional<Reply> TcpStore::try_ask(Request request, Deadline deadline) {
  if (const auto size = request.key.size() + request.value.size(); size > tcp_store::kMaxEntry) {
    throw InvalidArgument(concat("the TCP store takes at most ", tcp_store::kMaxEntry,
                                 " bytes for a key and its value, not ", size, "."));
  }
  const Deadline cutoff = Deadline::after(time_left(deadline) + kGrace);
  for (auto pause = kFirstPause;; pause = std::min(pause * 3 / 2, kLongestPause)) {
    try {
      if (!socket_) socket_ = connect(cutoff);
      first_contact_.reset();
      request.patience = time_left(deadline);
      send_message(socket_.get(), request.encode(), cutoff);
      return Reply::decode(receive_message(socket_.get(), tcp_store::kMaxMessage, cutoff));
    } catch (const ConnectionError& error) {
      socket_ = {};
      last_failure_ = error.what();
    }
    if (deadline.has_passed()) return std::nullopt;
    sleep_for(pause, deadline);
  }
}

Reply TcpStore::ask(Request request, Deadline deadline) {
  if (std::optional<Reply> reply = try_ask(std::move(request), deadline)) return *std::move(reply);
  throw TimeoutError(concat("cannot reach the store ", describe(url_), " after ",
                            describe(timeout_), " (", last_failure_,
                            "). Rank 0 serves it: check that rank 0 is running "
                            "on that host, and that no firewall blocks the port."));
}

Descriptor TcpStore::connect(Deadline deadline) const {
  std::vector<std::string> failures;
  for (const Endpoint& endpoint : local_endpoint_ ? std::vector{*local_endpoint_} : resolve(url_)) {
    try {
      const Deadline turn = deadline.at_most(kTimeToConnect);
      Descriptor socket = connect_to(endpoint, turn);
      exchange_greetings(socket.get(), url_, turn);
      return socket;
    } catch (const ConnectionError& error) {
      failures.push_back(concat(endpoint.text(), ": ", error.what()));
    }
  }
  throw ConnectionError(join(failures, "; "));
}

}  // namespace gloo_rocm
