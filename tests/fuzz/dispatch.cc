// The code behind the decoders: what a job, a bootstrap's root and the built-in store do with the
// messages of a client that holds the token. Nothing leaves the process.
#include <sys/socket.h>

#include <array>

#include "gloo_rocm/group/connections.h"
#include "rendezvous/bootstrap.h"
#include "rendezvous/stores/tcp_store.h"
#include "support/thread.h"
#include "tests/fuzz/target.h"

namespace gloo_rocm::fuzz {
namespace {

constexpr int kJobSize = 3;

// An input is a series of clients.
struct Client {
  Hello hello;
  std::string request{};

  static Client read(WireReader& reader) {
    return {{reader.get<Purpose>(), reader.get<std::int8_t>(), 0, reader.get_string(),
             reader.get_string(), ""},
            reader.get_string()};
  }
};

std::string encode_clients(const std::vector<Client>& clients) {
  WireWriter writer;
  writer.put(static_cast<std::uint8_t>(clients.size()));
  for (const auto& [hello, request] : clients) {
    writer.put(hello.purpose).put(static_cast<std::int8_t>(hello.from));
    writer.put(hello.group).put(hello.body).put(request);
  }
  return writer.bytes();
}

// Stands in for the listener. A client that stays connected sends its request as raw bytes, and
// then closes.
void serve_clients(EventLoop& loop, Listener::Service& service, const std::string& input) {
  WireReader reader(input);
  for (int left = reader.get<std::uint8_t>() % 16; left > 0; --left) {
    const auto [hello, request] = Client::read(reader);
    EventLoop::Lock lock = loop.lock();
    if (service.screen(hello, nullptr) != Listener::Admission::accept) continue;
    if (hello.purpose == Purpose::notice) {
      service.on_notice(hello);
    } else if (hello.purpose == Purpose::query) {
      service.on_query(hello, WireReader(request));
    } else {
      std::array<int, 2> ends{};
      expect(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0,
             "there are sockets");
      Connection connection{Descriptor(ends[0])};
      const Descriptor far(ends[1]);
      send_all(far.get(), request, Deadline::passed());
      ::shutdown(far.get(), SHUT_WR);
      service.on_connection(hello, connection);
      loop.sync(lock);
    }
    loop.sync(lock);
  }
}

// Keeps the event loop's thread alive from one input to the next.
EventLoop& fuzz_loop() {
  static const std::shared_ptr<EventLoop> kLoop = per_process<EventLoop>();
  return *kLoop;
}

void dispatch_in_job(const std::string& input) {
  Settings settings;
  settings.size = kJobSize;
  settings.transport = Transport::tcp;
  const auto job = std::make_shared<Job>(settings);
  const PeerInfo self = job->listen({{Endpoint::parse("127.0.0.1", 0).value()}, {}, {}});
  job->start({Token("job"), {self, {}, {}}});
  Connections world(job, job->ranks());
  const Connections part(job, job->ranks().subgroup("1:0", {0, 2}));
  serve_clients(fuzz_loop(), *job, input);
  world.take_events();
  for (const int dead : world.dead_ranks())
    expect(dead >= 0 && dead < kJobSize, "a dead rank is in the group");
}

void dispatch_in_store(const std::string& input) {
  TcpStoreService store({});
  serve_clients(fuzz_loop(), store, input);
}

// Once the root has published its ID, the clients come through its listener, and then it times out.
// A root that has failed waits for the ranks that have not come, so both of the others always do.
class ClientsAtRoot final : public UniqueIdBroadcast {
 public:
  explicit ClientsAtRoot(const std::string& input) {
    WireReader reader(input);
    for (Client& client : clients_) client = Client::read(reader);
  }

  void publish(const std::string& bytes, std::chrono::milliseconds /*timeout*/) override {
    const UniqueId id = UniqueId::decode(bytes);
    EventLoop::Lock lock = fuzz_loop().lock();
    for (auto [hello, report] : clients_) {
      hello.purpose = Purpose::join;
      Connector connector(fuzz_loop(),
                          {{Endpoint::local(id.root.local_name)}, Token(id.token), hello});
      connector.finish(lock);
      connections_.emplace_back(connector.take()).send(report);
      for (int pass = 0; pass < 2; ++pass) fuzz_loop().sync(lock);
    }
  }

  std::string fetch(std::chrono::milliseconds /*timeout*/) override { return {}; }

 private:
  std::array<Client, kJobSize - 1> clients_;
  std::vector<Connection> connections_;
};

void dispatch_in_bootstrap(const std::string& input) try {
  ClientsAtRoot clients(input);
  Participant root{.group_size = kJobSize};
  root.info.local_name = "gloo_rocm-fuzz-" + random_hex(8);
  std::vector<Descriptor> sockets;
  sockets.push_back(listen_on(Endpoint::local(root.info.local_name)));
  const auto rendezvous = meet_by_broadcast(clients, 0, {});
  EventLoop::Lock lock = fuzz_loop().lock();
  Listener listener(fuzz_loop(), std::move(sockets));
  const PeerTable table = bootstrap_root(lock, listener, root, *rendezvous, {});
  expect(table.peers.size() == kJobSize, "a peer table has every rank");
} catch (const RemoteError&) {
  return;
}

}  // namespace

std::vector<FuzzTarget> dispatch_targets() {
  const auto notice = [](const std::string& path, const WireWriter& body) {
    return Client{{Purpose::notice, 1, 0, path, body.bytes()}};
  };
  const auto query = [](const WireWriter& request) {
    return Client{{Purpose::query, 1, 0}, request.bytes()};
  };
  const auto join = [](int rank, Report::Kind kind) {
    return Client{JoinRequest{{rank, kJobSize}, {{0, 1}}}.to_hello(), Report{kind, rank}.encode()};
  };
  WireWriter error;
  RemoteError::timeout("late", {1}).write(error.put(Topic::error).put<std::uint32_t>(1));
  WireWriter decision;
  Proposal{7, {0, 1}}.write(decision.put(Topic::decision).put(true));
  WireWriter proposal;
  AgreementRequest{.proposal = {7, {0, 1}}}.write(proposal.put(Topic::agreement));
  WireWriter follow;
  AgreementRequest{AgreementRequest::Kind::follow}.write(follow.put(Topic::agreement));
  WireWriter no_quorum;
  QuorumFailure{{2}, "too few"}.write(no_quorum.put(Topic::no_quorum));
  const std::string goodbye =
      WireWriter()
          .put(WireWriter().put(true).put<std::uint32_t>(1).put<std::uint64_t>(9).bytes())
          .bytes();

  std::vector<Client> at_store;
  for (const auto verb : {StoreRequest::Verb::set, StoreRequest::Verb::get,
                          StoreRequest::Verb::check, StoreRequest::Verb::remove}) {
    const Connector::Target target = tcp_store_query({}, {verb, "key", "value"});
    at_store.push_back({target.hello, target.request});
  }
  return {
      {"job_dispatch",
       dispatch_in_job,
       {encode_clients({notice("", error), notice("/shrunk.1", error), notice("", decision)}),
        encode_clients({query(follow), notice("", no_quorum),
                        notice("", WireWriter().put(Topic::news)),
                        query(WireWriter().put(Topic::roll_call).put("name"))}),
        encode_clients({query(proposal), query(WireWriter().put(Topic::flight_record)),
                        query(WireWriter().put(Topic::report)),
                        notice("", WireWriter()
                                       .put(Topic::death)
                                       .put(false)
                                       .put<std::uint16_t>(1)
                                       .put<std::uint16_t>(2))}),
        encode_clients(
            {{{Purpose::monitor, 2}, goodbye},
             {{Purpose::link, 1, 0, "/1:0", WireWriter().put(Traffic::messages).bytes()}, "!"}})}},
      {"bootstrap_dispatch",
       dispatch_in_bootstrap,
       {encode_clients({join(1, Report::Kind::stays), join(2, Report::Kind::failed)}).substr(1)}},
      {"store_dispatch", dispatch_in_store, {encode_clients(at_store)}},
  };
}

}  // namespace gloo_rocm::fuzz
