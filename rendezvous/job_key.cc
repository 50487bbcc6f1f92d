#include "rendezvous/job_key.h"

#include "rendezvous/key_file.h"
#include "support/socket_owner.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

const char* kind_of_key(KeySource source) {
  switch (source) {
    case KeySource::none: return "no key, as GLOO_ROCM_TRUST_NETWORK is set";
    case KeySource::secret: return "a secret";
    case KeySource::launcher: return "the key of its mpirun";
    case KeySource::file: return "its user's key file";
    case KeySource::same_user: return "no key, as its URL names loopback";
  }
  return "an unknown kind of key";
}

}  // namespace

JobKey JobKey::of_secret(const std::string& secret) {
  return {secret.empty() ? KeySource::none : KeySource::secret, Seal(secret)};
}

JobKey find_default_key(const std::string& launcher_key, const std::optional<Endpoint>& loopback) {
  if (!launcher_key.empty()) return {KeySource::launcher, Seal(launcher_key)};
  if (loopback && can_tell_socket_owners(*loopback)) return {KeySource::same_user};
  const std::string path = key_file_path();
  return {KeySource::file, Seal(read_or_create_key_file(path)), path};
}

std::string describe_other_key(const std::string& store, KeySource theirs, const JobKey& own) {
  const std::string both = concat("the store ", store, " and this rank ");
  if (theirs == KeySource::secret || own.source == KeySource::secret) {
    return concat(both,
                  "have different secrets, or only one has a secret. Give all ranks the same "
                  "GLOO_ROCM_SECRET, and each job a port of its own.");
  }
  if (theirs == KeySource::same_user && own.source == theirs) {
    return concat(both, "belong to different users. Give each job a port of its own. If one job ",
                  "runs as several users, ", kOtherWaysToAdmit);
  }
  if (theirs == KeySource::file && own.source == theirs) {
    return concat(
        both, "have different keys. Copy ", own.path,
        " from rank 0's host to this one, with scp -p, unless the port is another user's. Or ",
        kOtherWaysToAdmit);
  }
  return concat(both, "have different keys: rank 0 has ", kind_of_key(theirs),
                ", and this rank has ", kind_of_key(own.source),
                theirs == KeySource::launcher || own.source == KeySource::launcher
                    ? ". If one mpirun does not start all ranks, give them one GLOO_ROCM_JOB. Or "
                    : ". Start all ranks in one way, with the same URL and settings. Or ",
                kOtherWaysToAdmit);
}

}  // namespace gloo_rocm
