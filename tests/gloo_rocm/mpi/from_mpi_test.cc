#include <gmock/gmock.h>

#include <array>
#include <span>
#include <vector>

#include "gloo_rocm/mpi.h"
#include "support/socket.h"
#include "tests/fixtures/scoped_environment.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/mpi/world.h"

namespace {
bool breaks_broadcasts = false;
}

// MPI's profiling interface lets a test make a call fail for real, with a root that does not exist.
int MPI_Ibcast(void* buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm,
               MPI_Request* request) {
  return PMPI_Ibcast(buffer, count, datatype, breaks_broadcasts ? 99 : root, comm, request);
}

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

// The members' ranks in MPI_COMM_WORLD, in the order of the group.
std::vector<int> members(Communicator comm) {
  std::vector<int> ranks(comm.size());
  ranks[comm.rank()] = rank_in();
  comm.allreduce(std::span(ranks));
  return ranks;
}

int handled = 0;

void count_error(MPI_Comm* /*comm*/, int* /*code*/, ...) {
  ++handled;
}

// Gives a communicator an error handler of the user's, and expects it to stay and never run.
class WatchedHandler {
 public:
  explicit WatchedHandler(MPI_Comm comm) : comm_(comm) {
    handled = 0;
    MPI_Comm_create_errhandler(count_error, &handler_);
    MPI_Comm_set_errhandler(comm, handler_);
  }
  WatchedHandler(const WatchedHandler&) = delete;
  WatchedHandler& operator=(const WatchedHandler&) = delete;
  ~WatchedHandler() {
    EXPECT_EQ(handled, 0);
    MPI_Comm_call_errhandler(comm_, MPI_ERR_OTHER);
    EXPECT_EQ(handled, 1);
    MPI_Errhandler_free(&handler_);
  }

 private:
  MPI_Comm comm_;
  MPI_Errhandler handler_ = MPI_ERRHANDLER_NULL;
};

TEST(FromMpi, TheWorldCanBeJoinedAgainAndAgain) {
  for (const Transport transport : {Transport::automatic, Transport::tcp, Transport::shm}) {
    EXPECT_THAT(members(from_mpi(MPI_COMM_WORLD, {.transport = transport})),
                ElementsAre(0, 1, 2, 3));
  }
}

TEST(FromMpi, HalvesStartAtOnceInTheirOwnOrder) {
  const int parity = rank_in() % 2;
  // The MPI communicator is gone before the group is used.
  Communicator comm = from_mpi(Split(parity, -rank_in()));
  EXPECT_THAT(members(std::move(comm)), ElementsAre(2 + parity, parity));
}

TEST(FromMpi, SelfIsAGroupOfOne) {
  EXPECT_THAT(members(from_mpi(MPI_COMM_SELF)), ElementsAre(rank_in()));
}

TEST(FromMpi, TheEnvironmentsRankAndStoreAreNotUsed) {
  const ScopedEnvironment environment(
      {{"RANK", "7"}, {"WORLD_SIZE", "junk"}, {"GLOO_ROCM_STORE", "mpi"}});
  EXPECT_THAT(members(from_mpi(MPI_COMM_WORLD)), ElementsAre(0, 1, 2, 3));
}

TEST(FromMpi, TheCallersMessagesAreLeftAlone) {
  const Split comm;
  const int rank = rank_in();
  // Even ranks have a wildcard receive waiting, and their neighbours an unreceived message.
  int first = rank == 0 || rank == 2 ? 100 + rank : -1;
  int second = -1;
  std::array<MPI_Request, 2> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  if (rank % 2 == 0) {
    MPI_Isend(&first, 1, MPI_INT, rank + 1, 0, comm, &requests[0]);
    MPI_Irecv(&second, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &requests[1]);
  }
  EXPECT_THAT(members(from_mpi(comm)), ElementsAre(0, 1, 2, 3));
  if (rank % 2 == 1) {
    second = 200 + rank;
    MPI_Irecv(&first, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &requests[0]);
    MPI_Isend(&second, 1, MPI_INT, rank - 1, 5, comm, &requests[1]);
  }
  for (MPI_Request& request : requests) finish(request);
  EXPECT_EQ(first, 100 + rank / 2 * 2);
  EXPECT_EQ(second, 201 + rank / 2 * 2);

  barrier();
  int is_any_left = 0;
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &is_any_left, MPI_STATUS_IGNORE);
  EXPECT_EQ(is_any_left, 0);
}

TEST(FromMpi, TheErrorHandlerStays) {
  const Split comm;
  const WatchedHandler handler(comm);
  EXPECT_EQ(from_mpi(comm).size(), 4);
}

TEST(FromMpi, OptionsMayRepeatTheCommunicatorButNotContradictIt) {
  const int rank = rank_in();
  EXPECT_THAT_CALL([&] { from_mpi(MPI_COMM_WORLD, {.rank = (rank + 1) % 4}); },
                   throws_saying("Options::rank=", "expected " + std::to_string(rank)));
  // A refusal sends nothing, so one rank's does not put it out of step.
  if (rank == 1) {
    EXPECT_THAT_CALL([] { from_mpi(MPI_COMM_WORLD, {.size = 5}); },
                     throws_saying("Options::size=5", "expected 4"));
    EXPECT_THAT_CALL([] { from_mpi(MPI_COMM_WORLD, {.timeout = 0s}); },
                     throws_saying("Options::timeout"));
  }
  EXPECT_THAT(members(from_mpi(MPI_COMM_WORLD, {.rank = rank, .size = 4})),
              ElementsAre(0, 1, 2, 3));
}

TEST(FromMpi, NullAndIntercommunicatorsAreRefused) {
  EXPECT_THAT_CALL([] { from_mpi(MPI_COMM_NULL); }, throws_saying("MPI_COMM_NULL"));
  const Split half(rank_in() % 2);
  MPI_Comm bridge = MPI_COMM_NULL;
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank_in() % 2, 0, &bridge);
  EXPECT_THAT_CALL([&] { from_mpi(bridge); }, throws_saying("intercommunicator"));
  MPI_Comm_free(&bridge);
}

TEST(FromMpi, RanksThatDisagreeAllSaySoAndLeaveNothingBehind) {
  const Split comm;
  // Rank 0 turns all away at the first of these, which is often before the last has joined.
  EXPECT_THAT_CALL([&] { from_mpi(comm, {.timeout = 20s, .ordered = rank_in() != 0}); },
                   throws_saying<MismatchError>("of 4 could not start: rank 0", "ordered"));
  EXPECT_EQ(from_mpi(comm).size(), 4);
}

TEST(FromMpi, ARankThatCannotListenIsNamedToAll) {
  const Split comm;
  const Descriptor taken = listen_on(Endpoint::parse("127.0.0.1", 0).value());
  const std::string port = std::to_string(Endpoint::of_socket(taken.get()).port());
  for (const int culprit : {0, 2}) {
    if (rank_in() == culprit) {
      EXPECT_THAT_CALL([&] { from_mpi(comm, {.ports = port}); },
                       throws_saying<Error>("no port from"));
    } else {
      EXPECT_THAT_CALL(
          [&] { from_mpi(comm); },
          throws_saying<PeerError>("rank " + std::to_string(culprit) + " failed: no port"));
    }
  }
}

TEST(FromMpi, ARankThatFailsAfterTheBroadcastIsNamedToAllAtOnce) {
  const Split comm;
  const Deadline deadline = Deadline::after(30s);
  {
    const ScopedEnvironment environment(
        {{"GLOO_ROCM_SECRET", rank_in() == 2 ? "another long secret" : "the group's long secret"}});
    if (rank_in() == 2) {
      EXPECT_THAT_CALL([&] { from_mpi(comm); }, throws_saying<MismatchError>("different secrets"));
    } else {
      EXPECT_THAT_CALL([&] { from_mpi(comm, {.timeout = 1min}); },
                       throws_saying<PeerError>("of 4 could not start: rank 2 failed: rank 0 (",
                                                "different secrets"));
    }
  }
  EXPECT_FALSE(deadline.has_passed());
  EXPECT_EQ(from_mpi(comm).size(), 4);
}

TEST(FromMpi, AFailureInMpiIsThrownInMpisWords) {
  const Split comm;
  const WatchedHandler handler(comm);
  breaks_broadcasts = true;
  std::array<char, MPI_MAX_ERROR_STRING> words{};
  int length = 0;
  MPI_Error_string(MPI_ERR_ROOT, words.data(), &length);
  EXPECT_THAT_CALL([&] { from_mpi(comm); },
                   throws_saying<Error>("of 4 could not start: MPI_Ibcast failed", words.data()));
  breaks_broadcasts = false;
}

TEST(FromMpi, TheWorldKeepsItsErrorHandler) {
  {
    const WatchedHandler handler(MPI_COMM_WORLD);
    from_mpi(MPI_COMM_WORLD);
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

TEST(FromMpi, ARankThatNeverCallsIsATimeout) {
  const ScopedEnvironment environment({{"GLOO_ROCM_TIMEOUT", "50ms"}});
  // It must not be freed with a collective pending.
  MPI_Comm comm = Split().release();
  const WatchedHandler handler(comm);
  if (rank_in() != 3) {
    const Options options = rank_in() == 1 ? Options{.timeout = 70ms} : Options{};
    EXPECT_THAT_CALL([&] { from_mpi(comm, options); },
                     throws_saying<TimeoutError>("of 4 could not start", "called from_mpi",
                                                 rank_in() == 1 ? "within 70 ms" : "within 50 ms"));
  }
  barrier();
}

}  // namespace
}  // namespace gloo_rocm
