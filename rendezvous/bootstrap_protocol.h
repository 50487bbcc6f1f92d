// What the ranks say to each other during the bootstrap. Decoding throws ConnectionError.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "control/handshake.h"
#include "control/peer_info.h"
#include "rendezvous/cores.h"
#include "rendezvous/job_id.h"
#include "support/remote_error.h"

namespace gloo_rocm {

/// A rank that wants to be part of a job.
struct Participant {
  int rank = 0;
  int group_size = 1;
  PeerInfo info{};
  std::string config{};  ///< The settings that all ranks must share, in words.
  JobId job{};
  HmacKey key = HmacKey();  ///< It never travels.

  std::string name() const { return describe(rank, info); }
};

/// The error of a bootstrap in which two ranks, as named, have the same number.
RemoteError duplicate_rank(const std::string& first, const std::string& second);

/// What the root publishes, as NCCL's ncclUniqueId.
struct UniqueId {
  std::string token;
  PeerInfo root;
  JobId job{};

  std::string sign(const HmacKey& job_key) const;
  static bool verify(const HmacKey& job_key, const std::string& text);
  static UniqueId decode(const std::string& text);

  /// Whether `text` is a unique ID of the job of `self`, signed with that job's key.
  static bool is_for(const Participant& self, const std::string& text);
};

/// A rank that has waited this long may be left over from an earlier attempt at the job.
inline constexpr std::chrono::milliseconds kLongWait(500);

/// The body of the Hello with which a rank joins the root.
struct JoinRequest {
  Participant from;
  CpuAllowance cpu{};
  bool has_waited_long = false;    ///< For the root, by kLongWait.
  std::string id = random_hex(8);  ///< Tells two threads that claim one rank apart.

  static JoinRequest of(const Participant& self);
  Hello to_hello() const;
  static JoinRequest decode(const Hello& hello);
};

/// How a message down the tree starts. A redirect may come first, and one of the others is last.
/// Each encoding below starts with its Answer, and each reading starts behind the Answer.
enum class Answer : std::uint8_t { peer_table, error, redirect };

std::string encode_peer_table(const std::vector<PeerInfo>& peers);
std::vector<PeerInfo> read_peer_table(WireReader& reader, int group_size);

std::string encode_error(const RemoteError& error, int sender);
RemoteError read_error(WireReader& reader);

/// The parent at which a rank is to wait for the answer.
struct Redirect {
  std::int32_t rank = 0;
  PeerInfo info;

  std::string encode() const;
  static Redirect read(WireReader& reader);
};

/// A message up the tree: what has become of a rank that had joined.
struct Report {
  static constexpr std::size_t kLongest = 4096;

  enum class Kind : std::uint8_t {
    moved,  ///< It has followed its redirect.
    stays,  ///< It could not follow its redirect, and waits at the root.
    timed_out,
    died,
    failed,
  };

  Kind kind;
  std::int32_t rank;
  std::string error{};  ///< Why it has failed.

  std::string encode() const;
  static Report decode(WireReader reader);

  /// What it means for the job that the rank, which `info` describes, has died or failed.
  RemoteError as_error(const PeerInfo& info) const;
};

}  // namespace gloo_rocm
