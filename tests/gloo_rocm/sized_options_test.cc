// Programs that were compiled against an older or a newer release, whose options structs are
// shorter or longer than the library's.

#include "gloo_rocm/sized_options.h"

#include <sys/mman.h>
#include <unistd.h>

#include <memory>

#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using OptionalTime = std::optional<std::chrono::milliseconds>;

struct OlderOptions {
  StructSize struct_size{sizeof(OlderOptions)};
  std::optional<int> rank{};
  std::optional<int> size{};
  std::optional<std::string> store{};
  std::optional<Transport> transport{};
  OptionalTime timeout{};
  std::optional<std::string> interfaces{};
};

struct OlderCallOptions {
  StructSize struct_size{sizeof(OlderCallOptions)};
  OptionalTime timeout{};
  Algorithm algorithm = Algorithm::automatic;
};

struct OlderShrinkOptions {
  StructSize struct_size{sizeof(OlderShrinkOptions)};
};

template <class Struct>
struct Newer {
  Struct known{.struct_size = StructSize{sizeof(Newer)}};
  std::uint64_t added = 0;
};

// A struct that ends where an unreadable page begins, so that a read beyond it is a crash.
template <class Struct, class Older>
class AtPageEnd {
 public:
  explicit AtPageEnd(const Older& older) {
    EXPECT_EQ(mprotect(pages_ + page_, page_, PROT_NONE), 0);
    std::construct_at(older_, older);
  }
  AtPageEnd(const AtPageEnd&) = delete;
  AtPageEnd& operator=(const AtPageEnd&) = delete;
  ~AtPageEnd() {
    std::destroy_at(older_);
    munmap(pages_, 2 * page_);
  }

  const Struct& get() const { return *reinterpret_cast<const Struct*>(older_); }

 private:
  static_assert(sizeof(Older) < sizeof(Struct));
  // A reference to Struct must be aligned, which may leave a few bytes before the page's end.
  static constexpr std::size_t kBytes = ((sizeof(Older) - 1) | (alignof(Struct) - 1)) + 1;

  const std::size_t page_ = sysconf(_SC_PAGESIZE);
  char* const pages_ = static_cast<char*>(
      mmap(nullptr, 2 * page_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  Older* const older_ = reinterpret_cast<Older*>(pages_ + page_ - kBytes);
};

template <class Struct, class Older>
AtPageEnd<Struct, Older> pass_as(const Older& older) {
  return AtPageEnd<Struct, Older>(older);
}

TEST(SizedOptions, EveryWayOfWritingOptionsGivesTheirSize) {
  const CallOptions designated{.timeout = 1s, .tag = 2};
  CallOptions assigned;
  assigned = {.algorithm = Algorithm::ring};
  for (const CallOptions& options : {CallOptions{}, CallOptions(), designated, assigned})
    EXPECT_EQ(options.struct_size, StructSize{sizeof(CallOptions)});
  EXPECT_EQ(Options{.rank = 1}.struct_size, StructSize{sizeof(Options)});
  EXPECT_EQ(ShrinkOptions{.timeout = 1s}.struct_size, StructSize{sizeof(ShrinkOptions)});
}

TEST(SizedOptions, FieldsThatAnOlderProgramLacksGetTheirDefaults) {
  const Options options = load_options(pass_as<Options>(OlderOptions{.interfaces = "lo"}).get());
  EXPECT_EQ(options.struct_size, StructSize{sizeof(Options)});
  EXPECT_EQ(options.interfaces, "lo");
  EXPECT_EQ(options.ordered, std::nullopt);
  EXPECT_EQ(options.job, std::nullopt);

  const CallOptions call =
      load_options(pass_as<CallOptions>(OlderCallOptions{.timeout = 3s}).get(), "CallOptions");
  EXPECT_EQ(call.struct_size, StructSize{sizeof(CallOptions)});
  EXPECT_EQ(call.timeout, 3s);
  EXPECT_EQ(call.block_for, 0ms);
  EXPECT_EQ(call.tag, 0U);
}

TEST(SizedOptions, AnOlderProgramJoinsCallsAndShrinks) {
  const TemporaryDirectory directory;
  run_threads(2, [&](int rank) {
    const OlderOptions older{
        .rank = rank, .size = 2, .store = "file://" + directory.path(), .interfaces = "lo"};
    Communicator comm(pass_as<Options>(older).get());

    int value = rank + 1;
    const auto ring = pass_as<CallOptions>(OlderCallOptions{.algorithm = Algorithm::ring});
    comm.allreduce({&value, 1}, {}, ring.get());
    comm.async().allreduce({&value, 1}, {}, ring.get()).wait();
    EXPECT_EQ(value, 6);
    EXPECT_EQ(comm.last_algorithm(), Algorithm::ring);

    const auto plain = pass_as<CallOptions>(OlderCallOptions{});
    const Work sent = comm.async().send({&rank, 1}, 1 - rank, 0, plain.get());
    comm.recv({&value, 1}, 1 - rank, 0, plain.get());
    sent.wait();
    EXPECT_EQ(value, 1 - rank);

    // Shrinking aborts a communicator, which could cut off the peer's last call on it.
    const auto shrink = pass_as<ShrinkOptions>(OlderShrinkOptions{});
    EXPECT_EQ(comm.split(rank).shrink(shrink.get()).shrink_to({0}, shrink.get()).size(), 1);
  });
}

TEST(SizedOptions, ANewerProgramIsToldToUpdateTheLibrary) {
  const auto is_refused = [](const char* name, std::size_t known) {
    return throws_saying(concat("this program's ", name, " has ", known + 8, " bytes"),
                         concat("knows only ", known), "update the library");
  };
  MemoryStore store;
  const Newer<Options> options;
  EXPECT_THAT_CALL([&] { Communicator{options.known}; }, is_refused("Options", sizeof(Options)));
  EXPECT_THAT_CALL([&] { Communicator(store, options.known); },
                   is_refused("Options", sizeof(Options)));

  run_ranks(1, {}, [&](Communicator& comm) {
    const Newer<CallOptions> call;
    const auto refuses_call = is_refused("CallOptions", sizeof(CallOptions));
    EXPECT_THAT_CALL([&] { comm.barrier(call.known); }, refuses_call);
    EXPECT_THAT_CALL([&] { comm.async().send({}, 0, 0, call.known); }, refuses_call);

    const Newer<ShrinkOptions> shrink;
    const auto refuses_shrink = is_refused("ShrinkOptions", sizeof(ShrinkOptions));
    EXPECT_THAT_CALL([&] { comm.shrink(shrink.known); }, refuses_shrink);
    EXPECT_THAT_CALL([&] { comm.shrink_to({0}, shrink.known); }, refuses_shrink);
    comm.barrier();
  });
}

TEST(SizedOptions, ACollectiveWhoseOptionsAreRefusedStillCounts) {
  run_ranks(2, {}, [](Communicator& comm) {
    if (comm.rank() == 0) {
      EXPECT_THAT_CALL([&] { comm.barrier({.struct_size = StructSize{0}}); },
                       throws_saying("CallOptions::struct_size is 0"));
    }
    EXPECT_THROW(comm.barrier(), MismatchError);
  });
}

}  // namespace
}  // namespace gloo_rocm
