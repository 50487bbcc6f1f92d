// The settings of a communicator and of one call, as structs for designated initializers.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gloo_rocm/chrono.h"
#include "gloo_rocm/export.h"

namespace gloo_rocm {

/// What carries the data between two ranks.
enum class Transport : std::uint8_t {
  automatic,  ///< Shared memory within a host. Between hosts TLS if configured, else RDMA or TCP.
  tcp,        ///< TCP for every link.
  shm,        ///< Shared memory for every link. All ranks must be on one host.
  tls,        ///< TLS for every link. It needs a secret or certificates.
  uv,         ///< TCP through libuv for every link.
  fabric,     ///< libfabric for every link: RDMA, or its provider `tcp` if there is no RDMA card.
};

/// How a collective moves its data. docs/algorithms.md says when each is chosen.
enum class Algorithm : std::uint8_t {
  automatic,           ///< Chosen from the size of the call and the layout of the group.
  direct,              ///< Any collective but barrier.
  ring,                ///< Allreduce, broadcast, allgather and reduce-scatter.
  tree,                ///< Broadcast, reduce, gather and scatter.
  all_pairs,           ///< Allreduce and barrier.
  star,                ///< Allreduce, reduce and barrier.
  bruck,               ///< Allreduce, barrier, allgather, reduce-scatter and all-to-all.
  recursive_doubling,  ///< Allreduce and barrier.
  halving_doubling,    ///< Allreduce.
  hierarchical,  ///< Within each host first. Any collective but all-to-all, gather and scatter.
  relay,         ///< Allreduce and reduce-scatter.
  multilevel,    ///< Allreduce, reduce and reduce-scatter.
};

/// The enumerator's name ("auto" for `automatic`), or "unknown" for a value that is no enumerator.
GLOO_ROCM_API std::string_view to_string(Transport transport) noexcept;
GLOO_ROCM_API std::string_view to_string(Algorithm algorithm) noexcept;

/// The first field of every options struct, which a program leaves at its default: the struct's
/// size in the release that the program was compiled for. A newer library uses the defaults for
/// fields that the program lacks, and an older library throws InvalidArgument. So a new field goes
/// last, at an offset no less than the struct's previous size: tail padding holds arbitrary bytes.
enum class StructSize : std::uint32_t {};

/// A communicator's settings. A setting that is left unset comes from the environment variable
/// named beside it, or else has its default. docs/settings.md has the details.
struct Options {
  StructSize struct_size{sizeof(Options)};

  /// This rank's number, from 0. RANK, or the launcher's variable.
  std::optional<int> rank{};

  /// The number of ranks. WORLD_SIZE, or the launcher's variable.
  std::optional<int> size{};

  /// Where the ranks meet: "file:///directory", "redis://host/prefix", or "tcp://host:port", which
  /// rank 0 serves. GLOO_ROCM_STORE, or MASTER_ADDR and MASTER_PORT.
  std::optional<std::string> store{};

  /// GLOO_ROCM_TRANSPORT. The default is `automatic`.
  std::optional<Transport> transport{};

  /// How long to wait for all ranks to start, and how long a call may go without progress.
  /// GLOO_ROCM_TIMEOUT. The default is 5 minutes.
  std::optional<std::chrono::milliseconds> timeout{};

  /// The network interfaces to listen on: names, prefixes, addresses, subnets or ^exclusions,
  /// separated by commas. GLOO_SOCKET_IFNAME. The default is all of them.
  std::optional<std::string> interfaces{};

  /// Whether every reduction must be in rank order and rounded once, however large the group.
  /// GLOO_ROCM_ORDERED. The default is false.
  std::optional<bool> ordered{};

  /// The TCP ports that a rank may listen on, such as "40000-40099". Each process takes one port.
  /// GLOO_ROCM_PORTS. The default is any free port.
  std::optional<std::string> ports{};

  /// Where other hosts reach this rank through NAT: "host", or "host:port" if the port is
  /// translated too. GLOO_ROCM_ADVERTISE. The rank's own addresses are tried as well.
  std::optional<std::string> advertise{};

  /// A secret that all ranks share. It authenticates the start, the built-in store and all links,
  /// and is enough for TLS. GLOO_ROCM_SECRET.
  std::optional<std::string> secret{};

  /// The PEM file of this rank's certificate and its chain, which links prefer to a secret.
  /// GLOO_ROCM_TLS_CERT.
  std::optional<std::string> tls_cert{};

  /// The PEM file of the certificate's private key. GLOO_ROCM_TLS_KEY. The default is `tls_cert`.
  std::optional<std::string> tls_key{};

  /// The PEM file, or directory of such files, of the CAs to trust. GLOO_ROCM_TLS_CA.
  std::optional<std::string> tls_ca{};

  /// A directory in which each rank writes its calls as a Chrome/Perfetto trace. GLOO_ROCM_TRACE.
  /// The default, or an empty string, writes no trace.
  std::optional<std::string> trace{};

  /// Whether ranks on one host may write each other's GPU memory. If any rank says no, device
  /// buffers go through host memory. GLOO_ROCM_GPU_IPC. The default is true.
  std::optional<bool> gpu_ipc{};

  /// How many threads, each with its own links, a large collective may use: 1 to 6.
  /// GLOO_ROCM_RAILS. The default, 0, is as many as there are cores, cards or named interfaces.
  std::optional<int> rails{};

  /// A file from `gloo-rocm-bench --tune`, which says which algorithms are the fastest on this
  /// cluster. GLOO_ROCM_TUNING. The default, or an empty string, leaves the choice to the library.
  std::optional<std::string> tuning{};

  /// Any text that tells this job, or this attempt or group of it, from others in the same store.
  /// GLOO_ROCM_JOB. The default is from the launcher that numbered the rank. An empty string is no
  /// name.
  std::optional<std::string> job{};

  /// Whether the built-in store admits whoever reaches its port, unless there is a secret.
  /// GLOO_ROCM_TRUST_NETWORK. The default is false: it admits only holders of the job's key.
  std::optional<bool> trust_network{};

  /// What traces, logs and errors call this group. The default is "world".
  std::optional<std::string> name{};

  /// For a group that is part of a larger job, such as a framework's subgroup: each rank's number
  /// in that job, which traces, logs and errors then give. The default is no larger job.
  std::vector<int> global_ranks{};

  /// The RDMA cards to use: names, prefixes or ^exclusions, separated by commas. GLOO_ROCM_CARDS.
  /// The default is all cards of the host's highest speed.
  std::optional<std::string> cards{};
};

/// The settings of a shrink.
struct ShrinkOptions {
  StructSize struct_size{sizeof(ShrinkOptions)};

  /// How long to wait for living ranks to call it too. The default is the communicator's timeout.
  std::optional<std::chrono::milliseconds> timeout{};

  /// For shrink_to(): the old communicator is not aborted, and may be shrunk again. All members
  /// give the same.
  bool keeps_parent = false;
};

/// The settings of a grow.
struct GrowOptions {
  StructSize struct_size{sizeof(GrowOptions)};

  /// How long to wait for the newcomers. The default is the communicator's timeout.
  std::optional<std::chrono::milliseconds> timeout{};

  /// The URL of the store to meet them in. The default is the store in which the group has met.
  std::string_view store{};
};

/// The settings of one call.
struct CallOptions {
  StructSize struct_size{sizeof(CallOptions)};

  /// Replaces the communicator's timeout.
  std::optional<std::chrono::milliseconds> timeout{};

  /// Overrides the library's choice. Every rank must pass the same.
  Algorithm algorithm = Algorithm::automatic;

  /// For an asynchronous call: how long it may block before it returns its Work. Until then it runs
  /// as a blocking call does, with no hand-off to another thread.
  std::chrono::milliseconds block_for{0};

  /// For a collective other than split. All ranks start the calls of one tag in the same order, but
  /// may order different tags differently. With a tag other than 0, a call runs only once all ranks
  /// have started it. An enqueued collective cannot have one.
  std::uint64_t tag = 0;

  /// For an enqueued call that has no device buffer to name a stream, such as a barrier.
  void* stream = nullptr;

  /// For an asynchronous send or recv: its timeout starts only with the first wait for its Work, or
  /// when this rank begins to leave.
  bool is_timed_from_wait = false;

  // The remaining options do not apply to enqueued calls.

  /// For a recv from kAnyRank: the ranks that it may come from, in any order. The default is all.
  std::span<const int> senders{};

  /// For an asynchronous message: it is given up if it is unmatched this long after this rank has
  /// begun to leave. If it is matched by then, this becomes its timeout, unless that is shorter.
  std::optional<std::chrono::milliseconds> linger{};

  /// For a recv: the message may have fewer bytes than the buffer, whose rest then stays as it is.
  bool accepts_shorter = false;

  /// For a send: it ends only once a receive has matched it.
  bool is_synchronous = false;

  /// The call's buffers are not checked against those of pending calls, nor those of later calls
  /// against them. The caller sees to it that no memory is written while another call uses it.
  bool may_overlap = false;
};

}  // namespace gloo_rocm
