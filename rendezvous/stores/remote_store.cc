#include "rendezvous/stores/remote_store.h"

#include <algorithm>
#include <utility>

#include "support/host.h"
#include "support/interfaces.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

constexpr Clock::duration kFirstPause = 500us;
constexpr Clock::duration kLongestPause = 200ms;

// How far past its deadline a request may run.
constexpr milliseconds kGrace = 250ms;

// While the start has time left, a server that is merely busy gets this long to reply.
constexpr milliseconds kTimeToReply = 2s;

// A long wait gives up on a connection after this time, which shows a server that has gone silent.
constexpr milliseconds kLongestSilence = 4s;

// For a store that is the program's own, and so has no start to bound its requests.
constexpr milliseconds kLongestRequest = 30s;

milliseconds time_left(Deadline deadline) {
  return std::chrono::ceil<milliseconds>(deadline.remaining());
}

Clock::duration longer(Clock::duration pause) {
  return std::min(pause * 3 / 2, kLongestPause);
}

bool is_localhost(const TcpStoreUrl& url) {
  return to_lower(url.host) == "localhost";
}

// As `hostname` or `hostname -s` prints it.
bool is_own_name(const TcpStoreUrl& url) {
  return (to_lower(host_name()) + ".").starts_with(to_lower(url.host) + ".");
}

bool is_missing(const Endpoint& endpoint) {
  const Descriptor probe(::socket(endpoint.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!probe) return errno == EAFNOSUPPORT;
  const Endpoint any_port = endpoint.with_port(0);
  return ::bind(probe.get(), any_port.address(), any_port.length()) != 0 && errno == EADDRNOTAVAIL;
}

}  // namespace

std::vector<Endpoint> own_loopbacks(std::uint16_t port) {
  const Endpoint v4 = Endpoint::parse("127.0.0.1", port).value();
  const Endpoint v6 = Endpoint::parse("::1", port).value();
  if (is_missing(v6)) return {v4};
  if (is_missing(v4)) return {v6};
  return {v4, v6};
}

std::optional<Endpoint> loopback_endpoint(const TcpStoreUrl& url) {
  if (is_localhost(url)) return own_loopbacks(url.port).front();
  const auto endpoint = Endpoint::parse(url.host, url.port);
  return endpoint && endpoint->is_loopback() ? endpoint : std::nullopt;
}

std::vector<Endpoint> addresses_of(const TcpStoreUrl& url) {
  if (is_localhost(url)) return own_loopbacks(url.port);
  std::vector<Endpoint> found;
  try {
    found = Endpoint::resolve(url.host, url.port);
  } catch (const Error& error) {
    if (!is_own_name(url)) throw ConnectionError(error.what());
  }
  // This host's own name may not resolve, or resolve to 127.0.1.1 on a host without IPv4.
  std::erase_if(found, [&](const Endpoint& one) {
    return is_own_name(url) && one.is_loopback() && is_missing(one);
  });
  return found.empty() ? own_loopbacks(url.port) : found;
}

std::vector<Endpoint> foreign_addresses_of(const TcpStoreUrl& url) {
  if (is_localhost(url) || is_own_name(url)) return {};
  try {
    std::vector<Endpoint> found = Endpoint::resolve(url.host, url.port);
    const std::vector<InterfaceAddress> own = list_interfaces();
    const auto is_here = [&own](const Endpoint& one) {
      const auto is_same = [&one](const auto& other) { return other.address.ip() == one.ip(); };
      return one.is_loopback() || std::ranges::any_of(own, is_same);
    };
    if (std::ranges::any_of(found, is_here)) found.clear();
    return found;
  } catch (const Error&) {
    return {};  // A name that only the other hosts know.
  }
}

RemoteStore::RemoteStore(Server server, std::optional<milliseconds> timeout)
    : server_(std::move(server)),
      timeout_(timeout),
      end_of_start_(Deadline::after(timeout.value_or(milliseconds::max()))) {}

void RemoteStore::set(const std::string& key, const std::string& value) {
  if (const auto size = key.size() + value.size(); size > server_.largest_entry) {
    throw InvalidArgument(concat("the store ", server_.name, " takes at most ",
                                 server_.largest_entry, " bytes for a key and its value, not ",
                                 size, "."));
  }
  for (auto pause = kFirstPause; !attempt({StoreRequest::Verb::set, key, value}, end_of_start_);
       pause = longer(pause)) {
    if (may_have_left()) return;  // The key would have gone with the server anyway.
    if (end_of_start_.has_passed()) give_up();
    sleep_for(pause, end_of_start_);
  }
}

bool RemoteStore::wait(const std::string& key, milliseconds timeout) {
  const Deadline deadline = Deadline::after(timeout);
  for (auto pause = kFirstPause;; pause = longer(pause)) {
    Deadline limit = deadline.at_most(kLongestSilence);
    if (!end_of_start_.has_passed() || !has_answered_) limit = std::min(limit, end_of_start_);
    const std::optional<std::string> found = attempt({StoreRequest::Verb::check, key}, limit);
    if (found && !found->empty()) return true;
    // A caller that began counting the same timeout a moment earlier must get the reason too.
    const bool is_last = end_of_start_.remaining() - kGrace <= deadline.remaining();
    const bool owes_reason = !found && is_last && !may_have_left();
    const Deadline end = owes_reason ? end_of_start_ : deadline;
    if (end.has_passed() && owes_reason) give_up();
    if (end.has_passed()) return false;
    sleep_for(pause, end);
  }
}

std::string RemoteStore::get(const std::string& key) {
  return attempt({StoreRequest::Verb::get, key}, end_of_start_).value_or("");
}

void RemoteStore::remove(const std::string& key) {
  attempt({StoreRequest::Verb::remove, key}, end_of_start_.at_most(kTimeToReply));
}

std::optional<std::string> RemoteStore::attempt(const StoreRequest& request,
                                                Deadline deadline) try {
  std::string reply = execute(request, timeout_ ? deadline : Deadline::after(kLongestRequest));
  has_answered_ = true;
  return reply;
} catch (const ConnectionError& error) {
  last_error_ = error.what();
  if (!timeout_) give_up();
  return std::nullopt;
}

// An address that drops packets must leave time for the others, however short the wait is.
Deadline RemoteStore::connect_deadline(Deadline deadline, std::ptrdiff_t shares) {
  return Deadline::after(std::clamp(time_left(deadline) / shares, kGrace, kLongestSilence));
}

Deadline RemoteStore::reply_deadline(Deadline deadline) const {
  return Deadline::after(time_left(std::max(deadline, end_of_start_.at_most(kTimeToReply))) +
                         kGrace);
}

void RemoteStore::give_up() const {
  const std::string what = concat("cannot reach the store ", server_.name);
  const std::string why = concat(" (", last_error_, "). ", server_.advice);
  if (!timeout_) throw Error(what + why);
  throw TimeoutError(concat(what, " after ", describe(*timeout_), why));
}

// A connection that has been idle may have broken, so that one gets a second try.
std::string ExternalStore::execute(const StoreRequest& request, Deadline deadline) {
  for (bool is_new = !socket_;; is_new = true) {
    if (is_new) connect(deadline);
    try {
      return exchange({socket_.get(), reply_deadline(deadline)}, request);
    } catch (const ConnectionError& error) {
      socket_ = {};
      if (is_new) throw ConnectionError(concat(peer_, ": ", error.what()));
    }
  }
}

void ExternalStore::connect(Deadline deadline) {
  const std::vector<Endpoint> endpoints = addresses_of(address_);
  std::vector<std::string> errors;
  for (const Endpoint& endpoint : endpoints) {
    const Deadline limit = connect_deadline(deadline, std::ssize(endpoints) - std::ssize(errors));
    peer_ = endpoint.text();
    try {
      Descriptor socket = connect_to(endpoint, limit);
      log_in({socket.get(), limit});
      socket_ = std::move(socket);
      return;
    } catch (const ConnectionError& error) {
      errors.push_back(concat(peer_, ": ", error.what()));
    }
  }
  throw ConnectionError(join(errors, "; "));
}

}  // namespace gloo_rocm
