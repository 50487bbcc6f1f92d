// An allreduce from C, through RCCL's API. It forks its own ranks, and needs no GPU.
//
//     cc allreduce.c $(pkg-config --cflags --libs gloo_rocm_rccl) -o allreduce
//     ./allreduce

#include <rccl/rccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define RANKS 4
#define COUNT 1000

static void require(int condition, const char* failure) {
  if (condition) return;
  fprintf(stderr, "%s\n", failure);
  exit(EXIT_FAILURE);
}

static void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  fprintf(stderr, "%s: %s\n", ncclGetErrorString(result), ncclGetLastError(NULL));
  exit(EXIT_FAILURE);
}

static void run_rank(int rank, ncclUniqueId id) {
  ncclComm_t comm = NULL;
  check(ncclCommInitRank(&comm, RANKS, id, rank));

  int values[COUNT];
  for (int i = 0; i < COUNT; ++i) values[i] = (rank + 1) * i;

  // A call on host memory needs no stream, and returns when it is done.
  check(ncclAllReduce(values, values, COUNT, ncclInt, ncclSum, comm, /*stream=*/NULL));
  for (int i = 0; i < COUNT; ++i) require(values[i] == RANKS * (RANKS + 1) / 2 * i, "wrong sum");

  printf("rank %d of %d: %d sums are right\n", rank, RANKS, COUNT);
  check(ncclCommDestroy(comm));
}

int main(void) {
  int ends[2];
  require(pipe(ends) == 0, "cannot make a pipe");

  // The library starts threads, so all forks come before its first call.
  ncclUniqueId id;
  for (int rank = 1; rank < RANKS; ++rank) {
    const pid_t child = fork();
    require(child >= 0, "cannot fork");
    if (child > 0) continue;
    close(ends[1]);
    require(read(ends[0], &id, sizeof id) == sizeof id, "rank 0 has sent no ID");
    run_rank(rank, id);
    return EXIT_SUCCESS;
  }

  // Rank 0 makes the ID, and sends a copy for each other rank. A pipe splits no write this short.
  check(ncclGetUniqueId(&id));
  for (int rank = 1; rank < RANKS; ++rank) {
    require(write(ends[1], &id, sizeof id) == sizeof id, "cannot send the ID");
  }
  run_rank(0, id);

  int status = 0;
  while (wait(&status) > 0) require(status == 0, "another rank has failed");
  return EXIT_SUCCESS;
}
