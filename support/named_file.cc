#include "support/named_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "support/deadline.h"
#include "support/descriptor.h"

namespace gloo_rocm {

std::string NamedFile::read() const {
  // A bundle of all public CAs takes a few hundred KiB.
  constexpr std::size_t kLongest = 16 << 20;
  constexpr std::chrono::seconds kTimeForAPipe(60);

  // Opening a pipe that nobody writes to would otherwise wait for ever.
  const Descriptor opened(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!opened) reject("cannot be read: ", describe_errno(errno));
  const Deadline deadline = Deadline::after(kTimeForAPipe);
  std::string text;
  std::array<char, 4096> chunk{};
  while (const ssize_t count = ::read(opened.get(), chunk.data(), chunk.size())) {
    if (count < 0 && !is_transient(errno)) reject("cannot be read: ", describe_errno(errno));
    if (pollfd more{opened.get(), POLLIN, 0}; count < 0 && !wait_for({&more, 1}, deadline)) {
      reject("is a pipe that has not ended after ", describe(kTimeForAPipe));
    }
    if (count > 0) text.append(chunk.data(), static_cast<std::size_t>(count));
    if (text.size() > kLongest) reject("is longer than the limit of 16 MiB");
  }
  return text;
}

}  // namespace gloo_rocm
