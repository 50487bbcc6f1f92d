#include "rendezvous/invitation.h"

#include "rendezvous/claim.h"
#include "support/sha256.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

std::string key_of_job(const Applicant& self) {
  return concat(kInvitationKey, ".", fingerprint(self.job.name()));
}

}  // namespace

std::string Invitation::encode() const {
  WireWriter writer;
  write_member(writer.put(kProtocolVersion).put(token), host);
  job.write(writer);
  return writer.bytes();
}

Invitation Invitation::decode(const std::string& text) {
  WireReader reader(text);
  if (const auto version = reader.get<std::uint32_t>(); version != kProtocolVersion) {
    throw ConnectionError(concat("its protocol version is ", version, ", not ", kProtocolVersion));
  }
  return {reader.get_string(), read_member(reader), JobId::read(reader)};
}

Seal seal_of_invitations(const Seal& secret) {
  return secret.derive("invitation");
}

bool is_invitation_for(const Applicant& self, const std::string& text) try {
  return seal_of_invitations(self.secret).has_closed(text) &&
         Invitation::decode(text).job.matches(self.job);
} catch (const ConnectionError&) {
  return false;
}

std::string await_invitation(Store& store, const Applicant& self,
                             std::chrono::milliseconds timeout) {
  std::string found = store.wait(kInvitationKey, timeout) ? store.get(kInvitationKey) : "";
  if (is_invitation_for(self, found)) return found;
  std::string moved = peek(store, key_of_job(self));
  return is_invitation_for(self, moved) ? moved : found;
}

PostedInvitation::PostedInvitation(Store& store, const Applicant& self, const Token& token)
    : store_(store),
      self_(self),
      text_(seal_of_invitations(self.secret)
                .close(Invitation{token.id, self.member, self.job}.encode())) {}

void PostedInvitation::post() {
  store_.set(has_moved_ ? key_of_job(self_) : kInvitationKey, text_);
}

// A second rank 0 of this job is left for the claims to find.
void PostedInvitation::maintain() {
  if (has_moved_) return;
  const std::string found = peek(store_, kInvitationKey);
  if (is_invitation_for(self_, found)) return;
  has_moved_ = !found.empty();
  post();
}

void PostedInvitation::withdraw() {
  store_.remove(has_moved_ ? key_of_job(self_) : kInvitationKey);
}

}  // namespace gloo_rocm
