#include "support/trace.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <functional>

#include "gloo_rocm/error.h"
#include "support/host.h"
#include "support/log.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

// SIGKILL can cut a write short only at a page boundary. The limits on names and details keep a
// record shorter than a page.
constexpr std::size_t kTracePage = 4096;
constexpr std::size_t kLongestName = 200;
constexpr std::size_t kLongestDetails = 2000;

constexpr std::size_t kRememberedRows = 1024;
constexpr std::string_view kClosingBracket = "]\n";

// The length of the UTF-8 character that `text` starts with, or 0 if it starts with none.
std::size_t character_length(std::string_view text) {
  const auto byte = [text](std::size_t index) { return static_cast<unsigned char>(text[index]); };
  if (byte(0) < 0x80) return 1;
  const auto length = static_cast<std::size_t>(std::countl_one(byte(0)));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  std::uint32_t code = byte(0) & (0x7fU >> length);
  for (std::size_t index = 1; index < length; ++index) {
    if (byte(index) >> 6 != 2) return 0;
    code = code << 6 | (byte(index) & 0x3fU);
  }
  const std::uint32_t least = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code < least || code > 0x10ffff || is_surrogate ? 0 : length;
}

// A JSON string of about `limit` bytes at most.
std::string to_json(std::string_view text, std::size_t limit) {
  std::string json = "\"";
  while (!text.empty() && json.size() < limit) {
    const std::size_t length = character_length(text);
    const auto first = static_cast<unsigned char>(text[0]);
    if (length == 0) {
      json += "\\ufffd";
    } else if (first < ' ') {
      json += concat("\\u00", to_hex(text.substr(0, 1)));
    } else {
      if (first == '"' || first == '\\') json += '\\';
      json += text.substr(0, length);
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return json + (text.empty() ? "\"" : "...\"");
}

// Trace viewers take process 0 for the kernel's idle task, so rank r appears as process r + 1.
std::string trace_event(char phase, std::string_view name, int rank, std::string_view fields) {
  return concat(R"({"ph":")", phase, R"(","name":)", to_json(name, kLongestName), R"(,"pid":)",
                rank + 1, fields, "}\n");
}

std::string one_argument(std::string_view key, std::string_view text, std::size_t limit) {
  return concat(R"(,"args":{")", key, "\":", to_json(text, limit), "}");
}

}  // namespace

std::shared_ptr<Trace> Trace::open(const std::string& setting_name, const std::string& path,
                                   int job_rank) {
  try {
    // The program may change its directory before the first record.
    std::error_code error;
    const std::filesystem::path directory = std::filesystem::absolute(path, error);
    if (!error) std::filesystem::create_directories(directory, error);
    if (error) throw_system_error("cannot make the directory", error.value());

    Trace trial(directory, job_rank);
    trial.create_file();
    ::unlink(trial.path_.c_str());
    return std::make_shared<Trace>(directory, job_rank);
  } catch (const Error& error) {
    throw InvalidArgument(concat(setting_name, "=", path,
                                 " is no directory to write traces in: ", error.what(), "."));
  }
}

std::shared_ptr<Trace> Trace::for_rank(int job_rank) const {
  return std::make_shared<Trace>(std::filesystem::path(stem_).parent_path(), job_rank);
}

Trace::Trace(const std::string& directory, int job_rank)
    : rank_(job_rank),
      stem_(concat(directory, "/rank", job_rank, "-", host_name(), "-", ::getpid())),
      clock_epoch_(std::chrono::system_clock::now().time_since_epoch() -
                   RealClock::now().time_since_epoch()) {
  // Growing a file past this limit would kill the process with SIGXFSZ.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0) size_limit_ = limit.rlim_cur;
}

void Trace::record(std::string_view track, std::string_view name, std::string_view details,
                   RealClock::time_point start, RealClock::time_point end,
                   bool may_overlap) noexcept {
  if (ForkLock::generation() != generation_) return;
  std::unique_lock lock(mutex_);
  if (has_ended_) return;
  try {
    if (!file_) {
      create_file();
      const std::string title = one_argument("name", concat("rank ", rank_), kLongestName);
      append(concat('[', trace_event('M', "process_name", rank_, title)));
    }

    // The path keeps apart the rows of different jobs, once their files are merged.
    const std::size_t row = std::hash<std::string>()(concat(path_, track)) % 999'999'999 + 1;
    const std::string in_row = concat(R"(,"tid":)", row);
    std::string text;
    const auto add = [&](char phase, std::string_view title, const auto&... fields) {
      text += concat(',', trace_event(phase, title, rank_, concat(in_row, fields...)));
    };
    if (named_rows_.size() == kRememberedRows) named_rows_.clear();
    if (named_rows_.insert(row).second) {
      add('M', "thread_name", one_argument("name", track, kLongestName));
    }

    const std::int64_t from = microseconds(start);
    const std::int64_t to = std::max(from, microseconds(end));
    const std::string category = concat(R"(,"cat":)", to_json(track, kLongestName));
    const std::string arguments = one_argument("details", details, kLongestDetails);
    if (may_overlap) {
      const std::string id = concat(R"(,"id2":{"local":")", row, ".", size_, "\"}");
      add('b', name, category, id, R"(,"ts":)", from, arguments);
      add('e', name, category, id, R"(,"ts":)", to);
    } else {
      add('X', name, category, R"(,"ts":)", from, R"(,"dur":)", to - from, arguments);
    }
    append(std::move(text));
  } catch (const std::exception& error) {
    has_ended_ = true;
    file_ = {};
    lock.unlock();
    log(LogLevel::warning, "the trace of rank ", rank_, " ends here: ", error.what());
  }
}

// Another job of this process, or an earlier process with the same pid, may have taken the name.
void Trace::create_file() {
  for (int number = 1; !file_; ++number) {
    path_ = number == 1 ? stem_ + ".json" : concat(stem_, "-", number, ".json");
    const Descriptor created(::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!created && errno == EEXIST) continue;
    // The file is opened first and duplicated under the ForkLock, so a slow open() delays no fork.
    if (created)
      file_ = Descriptor::uninherited([&] { return ::fcntl(created.get(), F_DUPFD_CLOEXEC, 0); });
    if (const int code = errno; !file_) {
      if (created) ::unlink(path_.c_str());
      throw_system_error(concat("cannot create ", path_), code);
    }
  }
}

// Overwrites the closing bracket and adds a new bracket, so the file is always valid JSON. A kill
// during the write leaves blanks and no bracket, which Chrome's trace format allows.
void Trace::append(std::string text) {
  text += kClosingBracket;
  const std::size_t room = kTracePage - size_ % kTracePage;
  if (text.size() > room) text.insert(0, std::string(room - 1, ' ') + '\n');
  if (size_ + text.size() > size_limit_) throw Error(concat("ulimit -f forbids a longer ", path_));

  const auto put = [this](std::string_view bytes) {
    for (std::size_t done = 0; done < bytes.size();) {
      const ssize_t count = ::pwrite(file_.get(), &bytes[done], bytes.size() - done,
                                     static_cast<off_t>(size_ + done));
      if (count < 0 && errno != EINTR) return false;
      if (count > 0) done += static_cast<std::size_t>(count);
    }
    return true;
  };
  if (!put(text)) {
    const int code = errno;
    if (::ftruncate(file_.get(), static_cast<off_t>(size_)) == 0 && size_ > 0) put(kClosingBracket);
    throw_system_error(concat("cannot write ", path_), code);
  }
  size_ += text.size() - kClosingBracket.size();
}

// An integer, since a double that holds the time of day rounds so coarsely that spans overlap.
std::int64_t Trace::microseconds(RealClock::time_point time) const {
  return std::chrono::floor<std::chrono::microseconds>(clock_epoch_ + time.time_since_epoch())
      .count();
}

}  // namespace gloo_rocm
