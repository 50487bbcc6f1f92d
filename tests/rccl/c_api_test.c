/* The API from C. This file is compiled with the library's header, and again with the nccl.h of
 * the CUDA toolkit. Both must have the numbers, layouts and prototypes that are written out here,
 * and both programs make their calls in the library. */

#define _POSIX_C_SOURCE 200112L

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(TOOLKIT_HEADER)
#include TOOLKIT_HEADER
typedef cudaStream_t Stream;
#else
#include <rccl/rccl.h>
typedef struct ihipStream_t* Stream;
#endif

#if defined(TOOLKIT_HEADER) == defined(GLOO_ROCM_RCCL_H_)
#error "this is not the header that was asked for"
#endif

#define SAME(actual, expected) _Static_assert((actual) == (expected), #actual " is not " #expected)
#define FIELD(name, offset, bytes)            \
  SAME(offsetof(ncclConfig_t, name), offset); \
  SAME(sizeof(((ncclConfig_t*)0)->name), bytes)
#define TAKES(function, ...) \
  _Static_assert(_Generic(&function, ncclResult_t(*)(__VA_ARGS__): 1, default: 0), #function)

SAME(sizeof(ncclResult_t), 4);
SAME(ncclSuccess, 0);
SAME(ncclUnhandledCudaError, 1);
SAME(ncclSystemError, 2);
SAME(ncclInternalError, 3);
SAME(ncclInvalidArgument, 4);
SAME(ncclInvalidUsage, 5);
SAME(ncclRemoteError, 6);
SAME(ncclInProgress, 7);

SAME(sizeof(ncclDataType_t), 4);
SAME(ncclInt8, 0);
SAME(ncclChar, 0);
SAME(ncclUint8, 1);
SAME(ncclInt32, 2);
SAME(ncclInt, 2);
SAME(ncclUint32, 3);
SAME(ncclInt64, 4);
SAME(ncclUint64, 5);
SAME(ncclFloat16, 6);
SAME(ncclHalf, 6);
SAME(ncclFloat32, 7);
SAME(ncclFloat, 7);
SAME(ncclFloat64, 8);
SAME(ncclDouble, 8);
SAME(ncclBfloat16, 9);
SAME(ncclFloat8e4m3, 10);
SAME(ncclFloat8e5m2, 11);
SAME(ncclNumTypes, 12);

SAME(sizeof(ncclRedOp_t), 4);
SAME(ncclSum, 0);
SAME(ncclProd, 1);
SAME(ncclMax, 2);
SAME(ncclMin, 3);
SAME(ncclAvg, 4);
SAME(ncclNumOps, 5);
SAME(ncclMaxRedOp, 0x7fffffff);
SAME(ncclScalarDevice, 0);
SAME(ncclScalarHostImmediate, 1);

SAME(sizeof(ncclUniqueId), 128);
SAME(_Alignof(ncclUniqueId), 1);
SAME(NCCL_UNIQUE_ID_BYTES, 128);
SAME(NCCL_CONFIG_UNDEF_INT, -0x7fffffff - 1);
SAME(NCCL_SPLIT_NOCOLOR, -1);
SAME(NCCL_SHRINK_DEFAULT, 0);
SAME(NCCL_SHRINK_ABORT, 1);
SAME(NCCL_REVOKE_DEFAULT, 0);
SAME(NCCL_WIN_DEFAULT, 0);
SAME(NCCL_WIN_COLL_SYMMETRIC, 1);
SAME(NCCL_CTA_POLICY_DEFAULT, 0);
SAME(NCCL_CTA_POLICY_EFFICIENCY, 1);
SAME(NCCL_VERSION(2, 8, 4), 2804);
SAME(NCCL_VERSION(2, 27, 7), 22707);
SAME(NCCL_VERSION(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH), NCCL_VERSION_CODE);

/* Later releases add fields at the end. */
SAME(sizeof(ncclConfig_t) == 72, NCCL_MINOR == 27);
FIELD(size, 0, 8);
FIELD(magic, 8, 4);
FIELD(version, 12, 4);
FIELD(blocking, 16, 4);
FIELD(cgaClusterSize, 20, 4);
FIELD(minCTAs, 24, 4);
FIELD(maxCTAs, 28, 4);
FIELD(netName, 32, 8);
FIELD(splitShare, 40, 4);
FIELD(trafficClass, 44, 4);
FIELD(commName, 48, 8);
FIELD(collnetEnable, 56, 4);
FIELD(CTAPolicy, 60, 4);
FIELD(shrinkShare, 64, 4);
FIELD(nvlsCTAs, 68, 4);

TAKES(ncclGetVersion, int*);
TAKES(ncclGetUniqueId, ncclUniqueId*);
TAKES(ncclCommInitRank, ncclComm_t*, int, ncclUniqueId, int);
TAKES(ncclCommInitRankConfig, ncclComm_t*, int, ncclUniqueId, int, ncclConfig_t*);
TAKES(ncclCommInitRankScalable, ncclComm_t*, int, int, int, ncclUniqueId*, ncclConfig_t*);
TAKES(ncclCommInitAll, ncclComm_t*, int, const int*);
TAKES(ncclCommSplit, ncclComm_t, int, int, ncclComm_t*, ncclConfig_t*);
TAKES(ncclCommShrink, ncclComm_t, int*, int, ncclComm_t*, ncclConfig_t*, int);
TAKES(ncclCommFinalize, ncclComm_t);
TAKES(ncclCommDestroy, ncclComm_t);
TAKES(ncclCommAbort, ncclComm_t);
TAKES(ncclCommRevoke, ncclComm_t, int);
TAKES(ncclCommGetAsyncError, ncclComm_t, ncclResult_t*);
TAKES(ncclCommCount, ncclComm_t, int*);
TAKES(ncclCommUserRank, ncclComm_t, int*);
TAKES(ncclCommCuDevice, ncclComm_t, int*);
TAKES(ncclMemAlloc, void**, size_t);
TAKES(ncclMemFree, void*);
TAKES(ncclCommRegister, ncclComm_t, void*, size_t, void**);
TAKES(ncclCommDeregister, ncclComm_t, void*);
TAKES(ncclCommWindowRegister, ncclComm_t, void*, size_t, ncclWindow_t*, int);
TAKES(ncclCommWindowDeregister, ncclComm_t, ncclWindow_t);
TAKES(ncclRedOpCreatePreMulSum, ncclRedOp_t*, void*, ncclDataType_t, ncclScalarResidence_t,
      ncclComm_t);
TAKES(ncclRedOpDestroy, ncclRedOp_t, ncclComm_t);
TAKES(ncclAllReduce, const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t, Stream);
TAKES(ncclReduce, const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, int, ncclComm_t, Stream);
TAKES(ncclReduceScatter, const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t,
      Stream);
TAKES(ncclBroadcast, const void*, void*, size_t, ncclDataType_t, int, ncclComm_t, Stream);
TAKES(ncclBcast, void*, size_t, ncclDataType_t, int, ncclComm_t, Stream);
TAKES(ncclAllGather, const void*, void*, size_t, ncclDataType_t, ncclComm_t, Stream);
TAKES(ncclGather, const void*, void*, size_t, ncclDataType_t, int, ncclComm_t, Stream);
TAKES(ncclScatter, const void*, void*, size_t, ncclDataType_t, int, ncclComm_t, Stream);
TAKES(ncclAlltoAll, const void*, void*, size_t, ncclDataType_t, ncclComm_t, Stream);
TAKES(ncclSend, const void*, size_t, ncclDataType_t, int, ncclComm_t, Stream);
TAKES(ncclRecv, void*, size_t, ncclDataType_t, int, ncclComm_t, Stream);

#define REQUIRE(condition) require(condition, #condition, __LINE__)
#define OK(call) REQUIRE((call) == ncclSuccess)

static void require(int holds, const char* text, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s is false. The last error: %s\n", line, text, ncclGetLastError(NULL));
  exit(1);
}

enum { rank_count = 2 };

/* A rank's input, and the outputs of its calls. */
typedef struct {
  float input[rank_count];
  float sum[rank_count];
  float weighted[rank_count];
  float gathered[rank_count];
  float transposed[rank_count];
  float message[rank_count];
} Buffers;

static const Buffers kBefore[rank_count] = {{.input = {1, 2}}, {.input = {10, 20}}};
static const Buffers kAfter[rank_count] = {
    {{1, 2}, {11, 22}, {32, 64}, {1, 10}, {1, 10}, {10, 20}},
    {{10, 20}, {11, 22}, {32, 64}, {1, 10}, {2, 20}, {1, 2}}};

static void start_ranks(ncclComm_t* comms) {
  ncclUniqueId id;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  REQUIRE(config.size == sizeof config && config.magic == 0xcafebeef);
  REQUIRE(config.blocking == NCCL_CONFIG_UNDEF_INT && config.commName == NULL);
  config.blocking = 0;
  config.commName = "from C";
  OK(ncclGetUniqueId(&id));
  for (int rank = 0; rank < rank_count; ++rank)
    REQUIRE(ncclCommInitRankConfig(&comms[rank], rank_count, id, rank, &config) == ncclInProgress);
  for (int rank = 0; rank < rank_count; ++rank) {
    ncclResult_t state = ncclInProgress;
    int number = -1;
    while (state == ncclInProgress) OK(ncclCommGetAsyncError(comms[rank], &state));
    OK(state);
    OK(ncclCommUserRank(comms[rank], &number));
    REQUIRE(number == rank);
  }
}

static void make_calls(const ncclComm_t* comms, Buffers* buffers, const Stream* streams) {
  ncclRedOp_t weighted[rank_count];
  OK(ncclGroupStart());
  for (int rank = 0; rank < rank_count; ++rank) {
    Buffers* own = &buffers[rank];
    ncclComm_t comm = comms[rank];
    Stream stream = streams[rank];
    float factor = (float)(2 + rank);
    OK(ncclRedOpCreatePreMulSum(&weighted[rank], &factor, ncclFloat, ncclScalarHostImmediate,
                                comm));
    OK(ncclRecv(own->message, rank_count, ncclFloat, 1 - rank, comm, stream));
    OK(ncclAllReduce(own->input, own->sum, rank_count, ncclFloat, ncclSum, comm, stream));
    OK(ncclAllReduce(own->input, own->weighted, rank_count, ncclFloat, weighted[rank], comm,
                     stream));
    OK(ncclAllGather(own->input, own->gathered, 1, ncclFloat, comm, stream));
    OK(ncclAlltoAll(own->input, own->transposed, 1, ncclFloat, comm, stream));
    OK(ncclSend(own->input, rank_count, ncclFloat, 1 - rank, comm, stream));
  }
  OK(ncclGroupEnd());
  for (int rank = 0; rank < rank_count; ++rank) OK(ncclRedOpDestroy(weighted[rank], comms[rank]));
}

static void calls_work_on_host_memory(const ncclComm_t* comms) {
  const Stream streams[rank_count] = {NULL, NULL};
  Buffers buffers[rank_count] = {kBefore[0], kBefore[1]};
  make_calls(comms, buffers, streams);
  /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the bits must be equal. */
  REQUIRE(memcmp(buffers, kAfter, sizeof buffers) == 0);
  puts("The calls work on host memory.");
}

#if defined(TOOLKIT_HEADER)
static void calls_work_on_device_memory(const ncclComm_t* comms) {
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) {
    puts("There is no GPU, so device memory is left out.");
    return;
  }
  Stream streams[rank_count];
  Buffers results[rank_count];
  void* memory = NULL;
  OK(ncclMemAlloc(&memory, sizeof results));
  for (int rank = 0; rank < rank_count; ++rank)
    REQUIRE(cudaStreamCreateWithFlags(&streams[rank], cudaStreamNonBlocking) == cudaSuccess);
  REQUIRE(cudaMemcpy(memory, kBefore, sizeof results, cudaMemcpyHostToDevice) == cudaSuccess);
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  make_calls(comms, memory, streams);
  for (int rank = 0; rank < rank_count; ++rank)
    REQUIRE(cudaStreamSynchronize(streams[rank]) == cudaSuccess);
  REQUIRE(cudaMemcpy(results, memory, sizeof results, cudaMemcpyDeviceToHost) == cudaSuccess);
  REQUIRE(memcmp(results, kAfter, sizeof results) == 0);
  OK(ncclMemFree(memory));
  puts("The calls work on device memory.");
}
#endif

/* Unlike C++, C lets any int stand for an enumeration. */
static void numbers_outside_an_enumeration_are_refused(ncclComm_t comm) {
  float value = 1;
  ncclRedOp_t op;
  REQUIRE(ncclRedOpCreatePreMulSum(&op, &value, ncclFloat, 2, comm) == ncclInvalidArgument);
  REQUIRE(ncclRedOpCreatePreMulSum(&op, &value, 99, ncclScalarDevice, comm) == ncclInvalidArgument);
  REQUIRE(ncclAllReduce(&value, &value, 1, 99, ncclSum, comm, NULL) == ncclInvalidArgument);
  REQUIRE(ncclAllReduce(&value, &value, 1, ncclFloat, -1, comm, NULL) == ncclInvalidArgument);
  REQUIRE(strstr(ncclGetLastError(comm), "gloo_rocm: ncclAllReduce") != NULL);
  REQUIRE(strstr(ncclGetErrorString(99), "unknown") != NULL);
}

/* By now exit() has destroyed the thread's objects of C++, but the thread has had a message. */
static void errors_and_groups_work_in_an_exit_handler(void) {
  REQUIRE(ncclGroupStart() == ncclSuccess);
  REQUIRE(ncclAllReduce(NULL, NULL, 0, ncclFloat, ncclSum, NULL, NULL) == ncclInvalidArgument);
  REQUIRE(ncclGroupEnd() == ncclInvalidArgument);
  REQUIRE(strcmp(ncclGetLastError(NULL), "gloo_rocm: ncclGroupEnd: the communicator is null") == 0);
}

int main(void) {
  int version = 0;
  ncclComm_t comms[rank_count];
  setenv("GLOO_SOCKET_IFNAME", "lo", 1);
  setenv("GLOO_ROCM_TIMEOUT", "30s", 1);
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  OK(ncclGetVersion(&version));
  REQUIRE(version == 22707);
  REQUIRE(atexit(errors_and_groups_work_in_an_exit_handler) == 0);
  start_ranks(comms);
  calls_work_on_host_memory(comms);
#if defined(TOOLKIT_HEADER)
  calls_work_on_device_memory(comms);
#endif
  numbers_outside_an_enumeration_are_refused(comms[0]);
  for (int rank = 0; rank < rank_count; ++rank) OK(ncclCommDestroy(comms[rank]));
  return 0;
}
