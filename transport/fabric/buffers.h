// The registered memory that all links of one endpoint send from and receive into.
//
// Its size is fixed, however many links there are. A fragment that waits too long for its reader is
// moved to ordinary memory, so that a link which nobody reads holds up no other link.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "transport/fabric/endpoint.h"
#include "transport/fabric/header.h"

namespace gloo_rocm {

struct Fragment;

/// A send or a receive, of a buffer or of a part of a StagingRing.
struct FabricTransfer : FabricOperation {
  enum class Role : std::uint8_t { idle, send, receive, send_in_place, receive_in_place };

  Role role = Role::idle;
  std::uint64_t key = 0;  ///< Of its link. A buffer's receive is for any link.

  // For a buffer.
  std::size_t size_class = 0;
  Fragment* holder = nullptr;  ///< The fragment that has it, unless that is being read.
  std::uint64_t arrival = 0;
  bool is_lent = false;

  std::shared_ptr<const StagingRing> ring;

  std::span<std::byte> payload() const { return memory.subspan(sizeof(FabricHeader)); }
};

/// A fragment that has arrived.
struct Fragment {
  FabricHeader header{};
  std::span<const std::byte> payload;
  FabricTransfer* buffer = nullptr;  ///< Null once the payload is in `copy`.
  std::vector<std::byte> copy;
};

class FabricBuffers {
 public:
  /// A message's tag is the smallest class that holds it.
  struct SizeClass {
    std::size_t bytes;
    int count;
    int in_flight;  ///< So many receives are always posted, and so many sends may be.
  };

  /// The first is the most that the verbs provider sends without a handshake, and the others hold
  /// a power of two besides the header.
  static constexpr std::array<SizeClass, 3> kClasses{
      {{16 << 10, 96, 32}, {132 << 10, 24, 8}, {516 << 10, 12, 4}}};

  static std::size_t class_for(std::size_t bytes);

  FabricBuffers();
  FabricBuffers(const FabricBuffers&) = delete;
  FabricBuffers& operator=(const FabricBuffers&) = delete;
  ~FabricBuffers();

  std::span<std::byte> memory() const { return memory_; }
  std::span<FabricTransfer> all() { return buffers_; }
  bool owns(const FabricOperation* operation) const;

  /// Null if all buffers of the class are in flight or being read.
  FabricTransfer* take(std::size_t size_class);
  void give_back(FabricTransfer& buffer) noexcept;

  /// Whether a reader may keep the buffer for long. Enough are always left for the sends.
  bool try_to_lend(FabricTransfer& buffer);

  /// Lets the fragment have the buffer until take() needs it.
  void hold(FabricTransfer& buffer, Fragment& fragment);

 private:
  void move_out_oldest(std::size_t size_class);

  std::span<std::byte> memory_;
  std::vector<FabricTransfer> buffers_;

  // The buffer that was used last is taken first, since it is still in the cache.
  std::array<std::vector<FabricTransfer*>, kClasses.size()> free_;
  std::array<int, kClasses.size()> lent_{};
  std::uint64_t arrivals_ = 0;
};

}  // namespace gloo_rocm
