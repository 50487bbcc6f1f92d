#include "support/descriptor.h"

#include <unistd.h>

#include <system_error>

#include "gloo_rocm/error.h"
#include "support/text.h"

namespace gloo_rocm {

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

std::string describe_limit(std::string_view command, int resource, rlim_t unit) {
  rlimit limit{};
  const bool is_set = ::getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  return concat(command, " is ", is_set ? concat(limit.rlim_cur / unit) : "unlimited");
}

std::string describe_errno(int code) {
  std::string words = std::generic_category().message(code);
  rlimit limit{};
  if (code == EMFILE && ::getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    words += concat(" (the limit is ", limit.rlim_cur, "; raise it with ulimit -n)");
  }
  if (code == ENFILE) words += " (the system's limit is fs.file-max)";
  if (code == ENOMEM) {
    words += concat(" (", describe_limit("ulimit -v", RLIMIT_AS, 1024), " and ",
                    describe_limit("ulimit -d", RLIMIT_DATA, 1024),
                    "; see also vm.max_map_count and vm.overcommit_memory)");
  }
  return words;
}

void throw_system_error(std::string_view what, int code) {
  throw Error(concat(what, ": ", describe_errno(code)));
}

}  // namespace gloo_rocm
