// What a forked child gets of the library's descriptors and shared memory.
#include "support/descriptor.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include <optional>

#include "support/socket.h"
#include "tests/fixtures/child_process.h"
#include "tests/fixtures/process.h"
#include "transport/shm/segment.h"

namespace gloo_rocm {
namespace {

bool is_open(int number) {
  return ::fcntl(number, F_GETFD) >= 0;
}

Descriptor uninherited_event() {
  return Descriptor::uninherited([] { return ::eventfd(0, 0); });
}

TEST(ForkedChild, HasNoSocketAndNoDescriptorThatCameOverOne) {
  const Deadline deadline = Deadline::after(std::chrono::minutes(1));
  const Descriptor listener = listen_on(Endpoint::parse("127.0.0.1", 0).value());
  const Descriptor near = connect_to(Endpoint::of_socket(listener.get()), deadline);
  wait_until_ready(listener.get(), POLLIN, deadline);
  const Descriptor far = accept_waiting(listener.get());

  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const Descriptor sender(ends[0]);
  const Descriptor receiver(ends[1]);
  const Descriptor memory = Segment::create(2);
  send_all(sender.get(), "x", deadline, memory.get());
  std::string bytes;
  Descriptor attached;
  ASSERT_TRUE(receive_up_to(receiver.get(), bytes, 1, &attached));

  const std::array numbers{listener.get(), near.get(), far.get(), memory.get(), attached.get()};
  EXPECT_TRUE(ChildProcess([&] {
                for (const int number : numbers) EXPECT_FALSE(is_open(number)) << number;
                EXPECT_FALSE(listener);
                EXPECT_TRUE(is_open(sender.get()));
              }).succeeds());
  for (const int number : numbers) EXPECT_TRUE(is_open(number)) << number;
}

TEST(ForkedChild, KeepsItsOwnDescriptorThatHasTheNumberOfAVanishedOne) {
  Descriptor parents = uninherited_event();
  const int number = parents.get();
  EXPECT_TRUE(ChildProcess([&] {
                ASSERT_EQ(::dup2(STDERR_FILENO, number), number);
                parents = {};
                EXPECT_TRUE(ChildProcess([&] { EXPECT_TRUE(is_open(number)); }).succeeds());
              }).succeeds());
}

TEST(ForkedChild, KeepsTheProgramsDescriptorThatHasTheNumberOfAClosedOne) {
  const int number = uninherited_event().get();
  const Descriptor programs(::dup2(STDERR_FILENO, number));
  EXPECT_TRUE(ChildProcess([&] { EXPECT_TRUE(is_open(number)); }).succeeds());
}

TEST(ForkedChild, HasNoSegmentAndKeepsWhatItMapsInItsPlace) {
  std::optional<Segment> segment(std::in_place, Segment::create(2), 2);
  std::byte* const arena = segment->arena();
  *arena = std::byte{7};
  ASSERT_EQ(shared_segments(), 1);
  const auto is_occupied = [arena] { return ::msync(arena, 1, MS_ASYNC) == 0; };
  ChildProcess child([&] {
    // An emulator accepts MADV_DONTFORK and ignores it.
    if (::madvise(nullptr, 1, MADV_DONTFORK) != 0) {
      EXPECT_EQ(shared_segments(), 0);
    }
    // A sanitizer may already have put the stack of its own thread there.
    if (!is_occupied()) {
      ASSERT_EQ(::mmap(arena, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), arena);
    }
    segment.reset();
    EXPECT_TRUE(is_occupied());
  });
  EXPECT_TRUE(child.succeeds());
  EXPECT_EQ(*arena, std::byte{7});
}

TEST(Uninherited, DoesNotTakeThePlaceOfAClosedStandardDescriptor) {
  EXPECT_TRUE(ChildProcess([] {
                ::close(STDERR_FILENO);
                const Descriptor event = uninherited_event();
                EXPECT_GT(event.get(), STDERR_FILENO);
                EXPECT_FALSE(is_open(STDERR_FILENO));
              }).succeeds());
}

}  // namespace
}  // namespace gloo_rocm
