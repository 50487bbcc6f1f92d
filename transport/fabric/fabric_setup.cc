// Sets up a link over libfabric. The two ranks take turns on the socket:
//
// 1. The lower rank offers its endpoint.
// 2. The higher rank offers its own, on the same network if it can.
// 3. The lower rank exchanges a message with it over the fabric, and confirms that.
//
// A rank that cannot go on sends the reason instead, so both give up together, and both know why.
#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "support/host.h"
#include "support/parse.h"
#include "support/socket.h"
#include "support/wire.h"
#include "transport/fabric/fabric.h"
#include "transport/fabric/fabric_links.h"

namespace gloo_rocm {
namespace {

// If there is a fallback. It allows for the loss of a few packets of the connection manager's.
constexpr std::chrono::seconds kLongestFirstExchange{10};
constexpr std::chrono::seconds kUsualFirstExchange{1};

// The endpoint has no event for the event loop.
constexpr std::chrono::milliseconds kBetweenChecks{1};

constexpr std::size_t kLongestTurn = 4096;

struct EndpointOffer {
  std::string provider;
  std::string network;
  std::string address;
  std::uint64_t key = 0;
};

// Too low a limit shows in many ways, such as a connection that is never made.
std::string describe_failure(const std::string& cause, const Card* card) {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  const bool may_be_limit = card != nullptr && card->is_rdma && limit.rlim_cur != RLIM_INFINITY;
  return concat("on ", host_name(), card != nullptr ? concat(", card ", card->name) : "", ": ",
                cause,
                may_be_limit ? concat(" (", describe_limit("ulimit -l", RLIMIT_MEMLOCK, 1024),
                                      ", which may be too little for pinned memory)")
                             : "");
}

struct FabricContext {
  std::shared_ptr<Fabric> fabric;
  int rank;
  int group_size;
  LinkProvider fallback;
};

class PendingFabricLink final : public PendingLink {
 public:
  PendingFabricLink(LinkRequest request, const FabricContext& context)
      : request_(std::move(request)),
        context_(context),
        is_lower_(context.rank < request_.peer),
        is_own_turn_(is_lower_),
        peer_ip_(peer_of(request_.socket.get()).ip()) {}

  bool advance() override {
    while (!fallback_ && turns_ < 3) {
      if (!(is_own_turn_ ? take_turn() : await_turn())) return false;
      is_own_turn_ = !is_own_turn_;
      ++turns_;
    }
    if (fallback_) return fallback_->advance();
    const SharedEndpoint::Lock lock(*endpoint_);
    endpoint_->watch_socket(link_->stream, std::move(request_.socket));
    description_ = concat("through libfabric (", endpoint_->card().provider, ", ",
                          endpoint_->card().name, ")");
    return true;
  }

  Deadline watch(std::vector<pollfd>& events) const override {
    if (fallback_) return fallback_->watch(events);
    events.push_back({request_.socket.get(), POLLIN, 0});
    return is_own_turn_ || turns_ == 2 ? Deadline::after(kBetweenChecks) : Deadline::never();
  }

  Links& attach(LinkList& list) override {
    if (fallback_) return fallback_->attach(list);
    auto found = std::ranges::find_if(list, [this](const auto& links) {
      const auto* fabric = dynamic_cast<const FabricLinks*>(links.get());
      return fabric != nullptr && &fabric->endpoint() == endpoint_.get();
    });
    if (found == list.end())
      found = list.insert(found, std::make_unique<FabricLinks>(endpoint_, context_.group_size));
    static_cast<FabricLinks&>(**found).add(std::move(link_));
    return **found;
  }

  std::string_view describe() const override { return description_; }

 private:
  // Both return whether the turn is over.

  bool take_turn() {
    // The peer has nothing to say now, so this only shows that it is gone.
    if (receive_up_to(request_.socket.get(), received_, 1))
      throw ConnectionError("it has spoken out of turn");
    WireWriter message;
    message.put(true);
    try {
      if (!(turns_ < 2 ? try_to_offer(message) : try_to_exchange())) return false;
    } catch (const Error& error) {
      const auto known = context_.fabric->failure_with(peer_ip_);
      const std::string reason =
          known.value_or(describe_failure(error.what(), endpoint_ ? &endpoint_->card() : nullptr));
      send_turn(WireWriter().put(false).put(reason.substr(0, kLongestTurn / 2)));
      give_up(reason);
      return true;
    }
    send_turn(message);
    return true;
  }

  bool await_turn() {
    if (turns_ == 2) await_greeting();
    std::optional<WireReader> message = receive_turn();
    if (!message) return false;
    if (!message->get<bool>()) {
      give_up(message->get_string());
    } else if (turns_ < 2) {
      theirs_ = {message->get_string(), message->get_string(), message->get_string(),
                 message->get<std::uint64_t>()};
    }
    return true;
  }

  bool try_to_offer(WireWriter& message) {
    if (!endpoint_) {
      if (const auto known = context_.fabric->failure_with(peer_ip_)) throw Error(*known);
      const auto [card, number] = context_.fabric->choose(
          request_.rail, Endpoint::of_socket(request_.socket.get()), theirs_.network);
      endpoint_ = SharedEndpoint::acquire(card, number);
    }
    if (const SharedEndpoint::Lock lock(*endpoint_); !endpoint_->is_open()) return false;
    link_ = std::make_unique<FabricLink>(endpoint_, request_.peer);
    if (!is_lower_) connect();
    const Card& card = endpoint_->card();
    message.put(card.provider).put(card.network).put(endpoint_->address()).put(link_->stream.key());
    return true;
  }

  void connect() {
    if (const std::string& own = endpoint_->card().provider; own != theirs_.provider)
      throw Error(concat("the provider is ", own, ", but the peer's is ", theirs_.provider));
    const SharedEndpoint::Lock lock(*endpoint_);
    link_->stream.connect(theirs_.address, theirs_.key);
    if (is_lower_) link_->stream.greet();
  }

  bool try_to_exchange() {
    if (!end_of_exchange_) {
      const Deadline latest = Deadline::never().at_most(patience_);
      end_of_exchange_ = context_.fallback ? latest.at_most(kLongestFirstExchange) : latest;
      connect();
    }
    const SharedEndpoint::Lock lock(*endpoint_);
    endpoint_->poll();
    if (link_->stream.has_heard_from_peer()) return true;
    if (!link_->stream.error().empty()) throw Error(link_->stream.error());
    if (end_of_exchange_->has_passed())
      throw Error(concat("a first message to the network ", theirs_.network, " had no answer"));
    return false;
  }

  // The provider `tcp` says nothing if it lacks a descriptor with which to accept a connection.
  void await_greeting() {
    const SharedEndpoint::Lock lock(*endpoint_);
    endpoint_->poll();
    if (!greeting_due_) greeting_due_ = Deadline::after(kUsualFirstExchange);
    if (endpoint_->card().is_rdma || link_->stream.has_heard_from_peer() ||
        !greeting_due_->has_passed())
      return;
    if (!Descriptor(::fcntl(request_.socket.get(), F_DUPFD_CLOEXEC, 0)))
      throw_system_error("libfabric cannot accept a connection");
  }

  void give_up(const std::string& reason) {
    if (!context_.fallback) throw LinkError(request_.peer, "libfabric failed " + reason);
    context_.fabric->note_failure(peer_ip_, reason);
    link_.reset();
    endpoint_.reset();
    fallback_ = context_.fallback(std::move(request_));
    description_ = concat(fallback_->describe(), ", because libfabric failed ", reason);
  }

  void send_turn(const WireWriter& message) {
    send_all(request_.socket.get(), WireWriter().put(message.bytes()).bytes(), Deadline::passed());
  }

  // It reads nothing beyond the message, since the socket may go on to carry data.
  std::optional<WireReader> receive_turn() {
    constexpr std::size_t kPrefix = sizeof(std::uint32_t);
    if (received_.size() < kPrefix && !receive_up_to(request_.socket.get(), received_, kPrefix))
      return std::nullopt;
    const auto length = WireReader(received_).get<std::uint32_t>();
    if (length > kLongestTurn) throw ConnectionError("a message is too long");
    if (!receive_up_to(request_.socket.get(), received_, kPrefix + length)) return std::nullopt;
    return WireReader(std::exchange(received_, {}).substr(kPrefix));
  }

  LinkRequest request_;
  const FabricContext& context_;  // The provider's.
  const bool is_lower_;
  bool is_own_turn_;
  int turns_ = 0;
  const Clock::duration patience_ = request_.deadline.remaining();
  const std::string peer_ip_;
  std::string received_;
  EndpointOffer theirs_;
  std::shared_ptr<SharedEndpoint> endpoint_;
  std::unique_ptr<FabricLink> link_;
  std::optional<Deadline> end_of_exchange_;  // The lower rank's.
  std::optional<Deadline> greeting_due_;     // The higher rank's.
  std::unique_ptr<PendingLink> fallback_;
  std::string description_;
};

}  // namespace

std::shared_ptr<Fabric> open_fabric(bool is_required, std::string_view cards_setting,
                                    std::string_view cards) {
  if (!is_required && cards.empty() && !has_rdma_device())
    throw Error("this host has no RDMA device");
  std::vector<Card> found = list_rdma_cards();
  if (found.empty() && is_required) found = list_tcp_cards();
  found = select_cards(cards_setting, cards, std::move(found));
  if (!found.empty()) return std::make_shared<Fabric>(std::move(found));
  const auto provider = read_variable("FI_PROVIDER");
  throw Error(concat("libfabric finds no card that it can use",
                     provider ? " with FI_PROVIDER=" + *provider : "",
                     ". An InfiniBand or RoCE port must be up, and needs an IP address"));
}

LinkProvider make_fabric_provider(std::shared_ptr<Fabric> fabric, int rank, int group_size,
                                  LinkProvider fallback) {
  return [context = FabricContext{std::move(fabric), rank, group_size, std::move(fallback)}](
             LinkRequest request) {
    return std::make_unique<PendingFabricLink>(std::move(request), context);
  };
}

}  // namespace gloo_rocm
