// The benchmark, run on Gloo over TCP: on loopback, or on the interface in GLOO_SOCKET_IFNAME.
// --algorithm picks one of its functions or classes; a class can also poll its sockets itself
// instead of waiting for Gloo's thread.
#include <gloo/allreduce.h>
#include <gloo/allreduce_bcube.h>
#include <gloo/allreduce_halving_doubling.h>
#include <gloo/allreduce_ring.h>
#include <gloo/allreduce_ring_chunked.h>
#include <gloo/broadcast.h>
#include <gloo/broadcast_one_to_all.h>
#include <gloo/config.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/rendezvous/prefix_store.h>
#include <gloo/transport/tcp/device.h>
#include <sys/socket.h>

#include <climits>

#include "benchmarks/peers/peer.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

using Context = std::shared_ptr<gloo::Context>;
using Reduction = void (*)(void*, const void*, const void*, std::size_t);

constexpr std::string_view kPolling = "_polling";
constexpr std::string_view kFileScheme = "file://";

class GlooPeer : public BasicPeer {
 public:
  explicit GlooPeer(const Arguments& arguments)
      : BasicPeer(arguments),
        control_(connect(arguments.options, "control")),
        context_(connect(arguments.options, "timed")) {
    if (!algorithm().ends_with(kPolling)) return;
    for (int other = 0; other < size(); ++other) {
      if (other != rank()) context_->getPair(other)->setSync(true, /*busyPoll=*/true);
    }
  }

  void allreduce_max(std::span<double> values) override {
    gloo::AllreduceOptions options(control_);
    options.setOutput(values.data(), values.size());
    options.setReduceFunction(static_cast<Reduction>(gloo::max<double>));
    gloo::allreduce(options);
  }

 private:
  Context connect(const Options& options, const std::string& prefix) const {
    const std::string url = options.store.value_or("");
    if (!url.starts_with(kFileScheme)) throw InvalidArgument("--store must be a file store");
    gloo::rendezvous::FileStore files(url.substr(kFileScheme.size()));
    gloo::rendezvous::PrefixStore store(prefix, files);
    gloo::transport::tcp::attr address;
    address.iface = read_variable("GLOO_SOCKET_IFNAME").value_or("lo");
    address.ai_family = AF_INET;
    auto device = gloo::transport::tcp::CreateDevice(address);
    auto context = std::make_shared<gloo::rendezvous::Context>(rank(), size());
    if (options.timeout) context->setTimeout(*options.timeout);
    context->connectFullMesh(store, device);
    return context;
  }

  bool is(std::string_view name) const {
    return algorithm() == name || algorithm() == concat(name, kPolling);
  }

  std::function<void()> prepare_allreduce(std::span<float> data) override {
    if (is("class_ring")) return prepare_class<gloo::AllreduceRing<float>>(data);
    if (is("class_chunked")) return prepare_class<gloo::AllreduceRingChunked<float>>(data);
    if (is("class_halving")) return prepare_class<gloo::AllreduceHalvingDoubling<float>>(data);
    if (is("class_bcube")) return prepare_class<gloo::AllreduceBcube<float>>(data);
    if (!is("function") && !is("function_bcube")) refuse("allreduce");
    auto options = std::make_shared<gloo::AllreduceOptions>(context_);
    options->setOutput(data.data(), data.size());
    options->setReduceFunction(static_cast<Reduction>(gloo::sum<float>));
    if (is("function_bcube")) options->setAlgorithm(gloo::AllreduceOptions::Algorithm::BCUBE);
    return [options] { gloo::allreduce(*options); };
  }

  std::function<void()> prepare_broadcast(std::span<float> data, int root) override {
    if (is("class_one_to_all")) return prepare_class<gloo::BroadcastOneToAll<float>>(data, root);
    if (!is("function")) refuse("broadcast");
    auto options = std::make_shared<gloo::BroadcastOptions>(context_);
    options->setOutput(data.data(), data.size());
    options->setRoot(root);
    return [options] { gloo::broadcast(*options); };
  }

  template <class Class, class... Extra>
  std::function<void()> prepare_class(std::span<float> data, Extra... extra) {
    if (data.size_bytes() > INT_MAX) throw InvalidArgument("--sizes: Gloo's classes stop at 2 GiB");
    auto instance = std::make_shared<Class>(context_, std::vector{data.data()},
                                            static_cast<int>(data.size()), extra...);
    return [instance] { instance->run(); };
  }

  [[noreturn]] void refuse(std::string_view collective) const {
    throw InvalidArgument(concat("--algorithm ", algorithm(), " has no ", collective));
  }

  // Gloo's functions cannot run on sockets that poll, so the untimed calls have their own context.
  Context control_;
  Context context_;
};

// Without --ranks, the process is one rank of a job that RANK and WORLD_SIZE describe.
std::unique_ptr<Backend> join_job(Arguments arguments) {
  const auto rank = read_variable("RANK");
  const auto size = read_variable("WORLD_SIZE");
  if (!arguments.options.size && rank && size) {
    arguments.options.size = parse_integer("WORLD_SIZE", *size, 1, INT_MAX);
    arguments.options.rank = parse_integer("RANK", *rank, 0, *arguments.options.size - 1);
  }
  return std::make_unique<GlooPeer>(arguments);
}

}  // namespace

}  // namespace gloo_rocm::bench

int main(int argc, char** argv) {
  using namespace gloo_rocm;
  const bench::Program program{
      .name = "peer-gloo",
      .library = "Gloo",
      .version = concat(GLOO_VERSION_MAJOR, '.', GLOO_VERSION_MINOR, '.', GLOO_VERSION_PATCH),
      .algorithms = {"function", "function_bcube", "class_ring", "class_ring_polling",
                     "class_chunked", "class_chunked_polling", "class_halving",
                     "class_halving_polling", "class_bcube", "class_bcube_polling",
                     "class_one_to_all", "class_one_to_all_polling"},
      .join = bench::join_job,
      .collectives = bench::BasicPeer::collectives()};
  return run_program(program, argc, argv);
}
