#include "rendezvous/job_key.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <filesystem>

#include "gloo_rocm/error.h"
#include "support/descriptor.h"
#include "support/host.h"
#include "support/parse.h"
#include "support/socket.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

// How every message about a missing or wrong key ends.
constexpr const char* kOtherWaysToAdmit =
#if GLOO_ROCM_HAS_TLS
    "give all ranks the same GLOO_ROCM_SECRET, or "
#endif
    "set GLOO_ROCM_TRUST_NETWORK=1 on all ranks to admit whoever reaches the port.";

constexpr std::size_t kShortestKey = 16;
constexpr std::size_t kLongestKey = 4096;

template <class... Parts>
[[noreturn]] void reject_key_file(const std::string& path, const Parts&... predicate) {
  throw InvalidArgument(concat("the built-in store admits only holders of the job's key, but ",
                               path, " ", predicate..., ". Or ", kOtherWaysToAdmit));
}

[[noreturn]] void reject_key_directory(const std::string& path, const char* action, int code) {
  reject_key_file(path, "cannot be ", action, ": ", describe_errno(code),
                  ". Set XDG_CONFIG_HOME to a directory of yours that all hosts share");
}

// A relative path would differ from rank to rank, and the XDG specification says to ignore it.
std::string absolute_path_in(const char* variable) {
  const std::string path = read_variable(variable).value_or("");
  return path.starts_with('/') ? path : "";
}

std::string home_directory() {
  if (std::string home = absolute_path_in("HOME"); !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer{};
  ::getpwuid_r(::geteuid(), &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) {
    reject_key_file("this user",
                    "has no home directory to keep one in. Set HOME or XDG_CONFIG_HOME");
  }
  return found->pw_dir;
}

// If a directory cannot be made, making the file fails and says why.
void create_private_directories(const std::filesystem::path& directory) {
  std::filesystem::path partial;
  for (const std::filesystem::path& part : directory) ::mkdir((partial /= part).c_str(), 0700);
}

// The file appears atomically, and never replaces a file that another rank may have read. Of the
// two system calls that promise this, NFS has only link(), and some other file systems have only
// renameat2().
void create_key_file(const std::string& path) {
  const std::filesystem::path directory = std::filesystem::path(path).parent_path();
  create_private_directories(directory);
  const std::string draft = concat(path, ".", random_hex(8));
  const std::string text = random_hex(32) + "\n";
  const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) reject_key_directory(path, "made", errno);
  errno = ENOSPC;  // A short write does not set errno.
  const bool is_there =
      ::write(file.get(), text.data(), text.size()) == std::ssize(text) &&
      ::fsync(file.get()) == 0 &&
      (::link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST ||
       ::renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, path.c_str(), RENAME_NOREPLACE) == 0 ||
       errno == EEXIST);
  const int code = errno;
  ::unlink(draft.c_str());
  if (!is_there) reject_key_directory(path, "made", code);
  // An NFS client remembers that the file was missing until it opens the directory.
  const Descriptor refresh(::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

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

std::string key_file_path() {
  const std::string configuration = absolute_path_in("XDG_CONFIG_HOME");
  return (configuration.empty() ? home_directory() + "/.config" : configuration) + "/gloo_rocm/key";
}

std::string read_or_create_key_file(const std::string& path) {
  // Opening a pipe that nobody writes to would otherwise wait for ever.
  const auto open = [&path] { return ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); };
  Descriptor file(open());
  if (!file && errno == ENOENT) {
    if (std::error_code ignored; std::filesystem::is_symlink(path, ignored)) {
      reject_key_file(path, "is a symbolic link that leads nowhere. Restore its target, or remove ",
                      "it to have a new key made");
    }
    create_key_file(path);
    file = Descriptor(open());
  }
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) reject_key_directory(path, "read", errno);
  if (!S_ISREG(status.st_mode)) reject_key_file(path, "is not a file. Remove it");
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    reject_key_file(path, "is open to other users. Run chmod 600 on it, or remove it to have a ",
                    "new key made");
  }
  std::string text(kLongestKey + 1, '\0');
  const ssize_t size = ::read(file.get(), text.data(), text.size());
  if (size < 0) reject_key_directory(path, "read", errno);
  text.resize(static_cast<std::size_t>(size));
  const std::string_view key = trim(text);
  if (key.size() < kShortestKey || text.size() > kLongestKey) {
    reject_key_file(path, "holds no key of ", kShortestKey, " to ", kLongestKey,
                    " characters. Remove it to have a new key made");
  }
  return std::string(key);
}

JobKey JobKey::of_secret(const std::string& secret) {
  return {secret.empty() ? KeySource::none : KeySource::secret, HmacKey(secret)};
}

JobKey find_default_key(const std::string& launcher_key, const std::optional<Endpoint>& loopback) {
  if (!launcher_key.empty()) return {KeySource::launcher, HmacKey(launcher_key)};
  if (loopback && can_tell_socket_owners(*loopback)) return {KeySource::same_user};
  const std::string path = key_file_path();
  return {KeySource::file, HmacKey(read_or_create_key_file(path)), path};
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
