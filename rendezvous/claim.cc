#include "rendezvous/claim.h"

#include <utility>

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

Failure one_number_twice(const std::string& first, const std::string& second) {
  return {Failure::Kind::mismatch,
          concat("two ranks have one number: ", first, " and ", second,
                 ". If they are of two jobs or groups, give each its own store or GLOO_ROCM_JOB")};
}

Claim::Claim(Store& store, const Applicant& self)
    : store_(store),
      key_(concat("gloo_rocm.claim.", self.rank)),
      seal_(self.secret.derive(key_)),
      job_(self.job),
      who_(describe(self.rank, self.member)),
      nonce_(random_hex(8)),
      due_(Deadline::after(kInterval)) {}

void Claim::withdraw() {
  if (std::exchange(is_posted_, false)) store_.remove(key_);
}

std::string Claim::encode(bool is_reply) const {
  WireWriter writer;
  job_.write(writer.put<std::uint8_t>(is_reply ? 1 : 0).put(who_).put(nonce_));
  return seal_.close(writer.bytes());
}

bool Claim::check() {
  if (!due_.has_passed()) return false;
  // A store that has restarted has lost the claim.
  if (!is_posted_ || !is_in_store()) store_.set(key_, encode(false));
  is_posted_ = true;
  due_ = Deadline::after(kInterval);
  return true;
}

// Throws if a rival's claim has replaced it.
bool Claim::is_in_store() {
  const std::string found = peek(store_, key_);
  if (found == encode(false)) return true;
  if (!seal_.has_closed(found)) return false;
  WireReader reader(found);
  const bool is_reply = reader.get<std::uint8_t>() != 0;
  const std::string other = reader.get_string();
  reader.get_string();
  if (JobId::read(reader).matches(job_)) contest(other, is_reply);
  return false;
}

// Whoever notices first replies, so that the other notices too. That one clears up.
void Claim::contest(const std::string& other, bool is_reply) {
  if (!is_reply) {
    store_.set(key_, encode(true));
    // This rank may be the one that serves the store.
    const Deadline deadline = Deadline::after(3 * kInterval);
    while (peek(store_, key_) == encode(true) && !deadline.has_passed()) sleep_for(20ms, deadline);
  } else {
    store_.remove(key_);
  }
  is_posted_ = false;
  throw one_number_twice(who_, other);
}

}  // namespace gloo_rocm
