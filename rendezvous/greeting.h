// The message with which a rank comes in at another's doorway, and the seals of what follows it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "rendezvous/seal.h"
#include "support/host.h"
#include "support/wire.h"

namespace gloo_rocm {

/// Changes whenever anything that ranks send to each other does.
inline constexpr std::uint32_t kProtocolVersion = 4;

/// What tells one start of a group from every other.
struct Token {
  Token() = default;
  explicit Token(std::string job, const Seal& secret = {});

  /// Rank 0 draws it at random. It lies in the store and travels in the clear.
  std::string id;

  /// Good for this job only, even if others have the same secret.
  Seal seal;
};

/// All but a notice are welcomed and confirmed.
enum class Purpose : std::uint8_t {
  join,      ///< Tells rank 0 about a rank, or follows its referral.
  link,      ///< Becomes the link between two ranks.
  notice,    ///< Passes on a failure.
  query,     ///< Gets one reply.
  lifeline,  ///< Stays open, so that each end notices the loss of the other.
};

struct Greeting {
  Token token;
  Purpose purpose = Purpose::join;
  std::int32_t from = 0;
  std::int32_t to = 0;
  std::string body;

  /// Ties what follows to this greeting. A copy has the same.
  std::string nonce = random_hex(16);

  /// Sealed.
  std::string encode() const;

  /// Throws ConnectionError unless `message` has the id of `token`. Does not check the seal.
  static Greeting decode(WireReader message, const Token& token);
};

/// What the host says to the visitor that has `asked`. It grows by Seal::kTagSize. Opening throws
/// ConnectionError unless it was sealed for this very greeting.
std::string seal_reply(const Greeting& asked, std::string_view body);
WireReader open_reply(const Greeting& asked, const WireReader& reply);

/// The same for what the visitor goes on to say.
std::string seal_sequel(const Greeting& greeting, std::string_view body);
WireReader open_sequel(const Greeting& greeting, const WireReader& sequel);

}  // namespace gloo_rocm
