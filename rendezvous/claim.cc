#include "rendezvous/claim.h"

#include <utility>

#include "rendezvous/failure.h"
#include "support/host.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

// Most groups assemble sooner, and so cost the store nothing more than the invitation.
constexpr auto kInterval = 500ms;

}  // namespace

// To some stores a timeout of zero means none.
std::string peek(Store& store, const std::string& key) {
  return store.wait(key, 1ms) ? store.get(key) : "";
}

Claim::Claim(Store& store, int rank, const Member& member, const Seal& secret)
    : store_(store),
      key_(concat("gloo_rocm.claim.", rank)),
      seal_(secret.derive(key_)),
      who_(describe(rank, member)),
      nonce_(random_hex(8)),
      due_(Deadline::after(kInterval)) {}

void Claim::withdraw() {
  if (std::exchange(is_posted_, false)) store_.remove(key_);
}

std::string Claim::encode(bool is_reply) const {
  return seal_.close(
      WireWriter().put<std::uint8_t>(is_reply ? 1 : 0).put(who_).put(nonce_).bytes());
}

void Claim::check() {
  if (!due_.has_passed()) return;
  // A store that has restarted has lost the claim.
  if (const std::string found = is_posted_ ? peek(store_, key_) : ""; !seal_.has_closed(found)) {
    store_.set(key_, encode(false));
    is_posted_ = true;
  } else if (found != encode(false)) {
    contest(found);
  }
  due_ = Deadline::after(kInterval);
}

// Whoever notices first replies, so that the other notices too. That one clears up.
void Claim::contest(const std::string& rival) {
  WireReader reader(rival);
  const bool is_reply = reader.get<std::uint8_t>() != 0;
  const std::string other = reader.get_string();
  if (!is_reply) {
    store_.set(key_, encode(true));
    // This rank may be the one that serves the store.
    const Deadline deadline = Deadline::after(3 * kInterval);
    while (peek(store_, key_) == encode(true) && !deadline.has_passed()) sleep_for(20ms, deadline);
  } else {
    store_.remove(key_);
  }
  is_posted_ = false;
  throw Failure(Failure::Kind::mismatch,
                concat("two ranks have one number: ", who_, " and ", other));
}

}  // namespace gloo_rocm
