/* RCCL's C API, as gloo_rocm offers it. docs/rccl.md describes where the two differ.
 *
 * Names, values and layouts are RCCL's, so a program that was compiled with either header runs on
 * either library. This header needs no GPU toolkit, and buffers may be in host memory. */
#ifndef GLOO_ROCM_RCCL_H_
#define GLOO_ROCM_RCCL_H_

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

/* NOLINTBEGIN: this is C, and the names are RCCL's. */

/* gloo_rocm_stream_t is cudaStream_t under <nccl.h>, and otherwise hipStream_t. Programs count on
 * this header for the runtime and its half, if they have a toolkit. */
#if defined(GLOO_ROCM_NCCL_H_)
typedef struct CUstream_st* gloo_rocm_stream_t;
#else
#if defined(__HIP_PLATFORM_AMD__) || defined(__HIP_PLATFORM_HCC__) || defined(__HIP__)
#include <hip/hip_runtime.h>
#ifdef __cplusplus
#include <hip/hip_fp16.h>
#endif
#endif
typedef struct ihipStream_t* gloo_rocm_stream_t;
#endif

/* The release of RCCL whose API is complete here, but for what docs/rccl.md lists. Some functions
 * of later releases are here too. */
#define NCCL_MAJOR 2
#define NCCL_MINOR 27
#define NCCL_PATCH 7
#define NCCL_SUFFIX ""
#define NCCL_VERSION(X, Y, Z) ((X) * ((X) <= 2 && (Y) <= 8 ? 1000 : 10000) + (Y) * 100 + (Z))
#define NCCL_VERSION_CODE 22707

#if !defined(GLOO_ROCM_NCCL_H_)
#define RCCL_BFLOAT16 1
#define RCCL_FLOAT8 1
#define RCCL_GATHER_SCATTER 1
#define RCCL_ALLTOALLV 1
#endif

/* A caller in C may pass any int as an enumeration, which C++ allows only with a fixed type. */
#if defined(__cplusplus) && __cplusplus >= 201103L
#define GLOO_ROCM_ANY_INT : int
#else
#define GLOO_ROCM_ANY_INT
#endif

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Results ---- */

typedef enum GLOO_ROCM_ANY_INT {
  ncclSuccess = 0,
  ncclUnhandledCudaError = 1, /* This rank's GPU cannot be used. */
  ncclSystemError = 2,        /* The operating system or the network has refused something. */
  ncclInternalError = 3,
  ncclInvalidArgument = 4,
  ncclInvalidUsage = 5, /* Also: the ranks disagree, or the function is not supported. */
  ncclRemoteError = 6,  /* Another rank has died, left, failed or come too late. */
  ncclInProgress = 7,   /* Poll ncclCommGetAsyncError. */
  ncclNumResults = 8
} ncclResult_t;

/* One rank's handle on a group. */
typedef struct ncclComm* ncclComm_t;
#define NCCL_COMM_NULL NULL

ncclResult_t ncclGetVersion(int* version);

/* It has nothing to do, because each start reads NCCL_DEBUG. */
void ncclResetDebugInit(void);

/* A few fixed words for each result. */
const char* ncclGetErrorString(ncclResult_t result);

/* The whole message of this thread's last error, or else that of the process. It stays valid until
 * the thread calls this function again. `comm` is not used. */
const char* ncclGetLastError(ncclComm_t comm);

/* Gives ncclInProgress, the error with which `comm` has failed, or ncclSuccess. Once a stream has
 * passed a call, this tells whether that call has succeeded. */
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError);

/* ---- Making and ending communicators ---- */

#define NCCL_UNIQUE_ID_BYTES 128
typedef struct {
  char internal[NCCL_UNIQUE_ID_BYTES];
} ncclUniqueId;

#define NCCL_CONFIG_UNDEF_INT INT_MIN
#define NCCL_CONFIG_UNDEF_PTR NULL
#define NCCL_CTA_POLICY_DEFAULT 0
#define NCCL_CTA_POLICY_EFFICIENCY 1

/* Start from NCCL_CONFIG_INITIALIZER. Only the two fields with comments have an effect. */
typedef struct ncclConfig_v22700 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  int blocking; /* With 0, the functions that wait for other ranks return ncclInProgress. */
  int cgaClusterSize;
  int minCTAs;
  int maxCTAs;
  const char* netName;
  int splitShare;
  int trafficClass;
  const char* commName; /* What errors, logs and traces call a new group. */
  int collnetEnable;
  int CTAPolicy;
  int shrinkShare;
  int nvlsCTAs;
} ncclConfig_t;

#define NCCL_API_MAGIC 0xcafebeef
#define NCCL_CONFIG_INITIALIZER \
  {sizeof(ncclConfig_t),        \
   NCCL_API_MAGIC,              \
   NCCL_VERSION_CODE,           \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN,                     \
   NULL,                        \
   INT_MIN,                     \
   INT_MIN,                     \
   NULL,                        \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN}

/* Makes the ID for one new communicator, which the program then sends to all its ranks. The calling
 * process must live until they have all started. */
ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId);

/* Joins a group, on the thread's current GPU if there is one, and waits for the other ranks. One
 * thread can start several ranks between ncclGroupStart and ncclGroupEnd. `config` may be null. */
ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank);
ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t* config);

/* The same with `nId` IDs, which all ranks give in the same order. */
ncclResult_t ncclCommInitRankScalable(ncclComm_t* newcomm, int nranks, int myrank, int nId,
                                      ncclUniqueId* commIds, ncclConfig_t* config);

/* Makes all `ndev` ranks of a group. Rank i gets the GPU devlist[i], or i if the list is null. */
ncclResult_t ncclCommInitAll(ncclComm_t* comms, int ndev, const int* devlist);

/* All ranks call it. Those with one `color` form a group, in the order of their keys. With
 * NCCL_SPLIT_NOCOLOR, a rank gets NCCL_COMM_NULL. A null `config` stands for the parent's. */
#define NCCL_SPLIT_NOCOLOR -1
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* newcomm,
                           ncclConfig_t* config);

/* Makes a group of the ranks that are not listed. Only those call it, all with the same list. */
#define NCCL_SHRINK_DEFAULT 0 /* The parent stays as it is. */
#define NCCL_SHRINK_ABORT 1   /* The parent is revoked first. */
ncclResult_t ncclCommShrink(ncclComm_t comm, int* excludeRanksList, int excludeRanksCount,
                            ncclComm_t* newcomm, ncclConfig_t* config, int shrinkFlags);

/* To grow a group to `nRanks`, one member makes an ID and sends it to the newcomers. Members pass
 * their `comm` and the rank -1, and at least one of them the ID. Newcomers pass NCCL_COMM_NULL, the
 * ID and their new rank. The members keep their ranks, and the old group stays usable. */
ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId* uniqueId);
ncclResult_t ncclCommGrow(ncclComm_t comm, int nRanks, const ncclUniqueId* uniqueId, int rank,
                          ncclComm_t* newcomm, ncclConfig_t* config);

/* Waits for the calls that have been queued, and allows no more. */
ncclResult_t ncclCommFinalize(ncclComm_t comm);

/* Waits for the calls that have been queued, and frees `comm` even if they fail. Another thread may
 * abort `comm` meanwhile. */
ncclResult_t ncclCommDestroy(ncclComm_t comm);

/* Ends the calls and the start that are under way, on any thread, and frees `comm`. */
ncclResult_t ncclCommAbort(ncclComm_t comm);

/* Ends all calls and allows no more, but `comm` can still be split, shrunk or destroyed. */
#define NCCL_REVOKE_DEFAULT 0
ncclResult_t ncclCommRevoke(ncclComm_t comm, int revokeFlags);

ncclResult_t ncclCommCount(const ncclComm_t comm, int* count);
ncclResult_t ncclCommUserRank(const ncclComm_t comm, int* rank);

/* The number of the rank's GPU, or -1 if it has none. */
ncclResult_t ncclCommCuDevice(const ncclComm_t comm, int* device);

/* ---- Memory ---- */

/* Memory on the thread's current GPU, or host memory if the process has no GPU. */
ncclResult_t ncclMemAlloc(void** ptr, size_t size);
ncclResult_t ncclMemFree(void* ptr);

/* A registration is checked and remembered. It makes no call faster, and no call needs it. */
ncclResult_t ncclCommRegister(const ncclComm_t comm, void* buff, size_t size, void** handle);
ncclResult_t ncclCommDeregister(const ncclComm_t comm, void* handle);

typedef struct ncclWindow* ncclWindow_t;
#define NCCL_WIN_DEFAULT 0
#define NCCL_WIN_COLL_SYMMETRIC 1
ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* buff, size_t size, ncclWindow_t* win,
                                    int winFlags);
ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t win);
ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t win, void** outUserPtr);

/* ---- Types and operators ---- */

typedef enum GLOO_ROCM_ANY_INT {
  ncclInt8 = 0,
  ncclChar = 0,
  ncclUint8 = 1,
  ncclInt32 = 2,
  ncclInt = 2,
  ncclUint32 = 3,
  ncclInt64 = 4,
  ncclUint64 = 5,
  ncclFloat16 = 6,
  ncclHalf = 6,
  ncclFloat32 = 7,
  ncclFloat = 7,
  ncclFloat64 = 8,
  ncclDouble = 8,
  ncclBfloat16 = 9,
  ncclFloat8e4m3 = 10, /* The 8-bit floats have the FNUZ formats on gfx942, and else OCP's. */
  ncclFloat8e5m2 = 11,
  ncclNumTypes = 12
} ncclDataType_t;

typedef enum GLOO_ROCM_ANY_INT {
  ncclSum = 0,
  ncclProd = 1,
  ncclMax = 2,
  ncclMin = 3,
  ncclAvg = 4, /* The sum, which wraps for integers, divided by the number of ranks. */
  ncclNumOps = 5,
  ncclMaxRedOp = INT_MAX /* Created operators lie between the last two. */
} ncclRedOp_t;

typedef enum GLOO_ROCM_ANY_INT {
  ncclScalarDevice = 0,       /* The factor is read whenever a call with the operator runs. */
  ncclScalarHostImmediate = 1 /* The factor is read once, now. */
} ncclScalarResidence_t;

/* A sum for which this rank multiplies its input by `*scalar`. Each rank has its own factor. The
 * operator serves one communicator and one type, and may be destroyed once its calls are queued. */
ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t datatype,
                                      ncclScalarResidence_t residence, ncclComm_t comm);
ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm);

/* ---- Collectives and messages ----
 *
 * A call on GPU memory is queued on `stream`, and returns at once. A call on host memory waits
 * for `stream`, and returns when it is done. All ranks of a call use the same kind of memory.
 *
 * Counts are in elements. A buffer with a share for each rank holds the shares in rank order. For a
 * call in place, pass one buffer twice, or the rank's own share of the longer buffer. */

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           gloo_rocm_stream_t stream);

/* Only the root needs a `recvbuff`. */
ncclResult_t ncclReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, gloo_rocm_stream_t stream);

/* Only the root needs a `sendbuff`. */
ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm,
                           gloo_rocm_stream_t stream);
ncclResult_t ncclBcast(void* buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
                       gloo_rocm_stream_t stream);

/* In the next six functions, the count is that of one share. */
ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, gloo_rocm_stream_t stream);
ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               gloo_rocm_stream_t stream);
ncclResult_t ncclGather(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                        int root, ncclComm_t comm, gloo_rocm_stream_t stream);
ncclResult_t ncclScatter(const void* sendbuff, void* recvbuff, size_t count,
                         ncclDataType_t datatype, int root, ncclComm_t comm,
                         gloo_rocm_stream_t stream);
ncclResult_t ncclAlltoAll(const void* sendbuff, void* recvbuff, size_t count,
                          ncclDataType_t datatype, ncclComm_t comm, gloo_rocm_stream_t stream);
ncclResult_t ncclAllToAll(const void* sendbuff, void* recvbuff, size_t count,
                          ncclDataType_t datatype, ncclComm_t comm, gloo_rocm_stream_t stream);

/* Each array has an entry for each rank: the count of its share, or the element where it starts. */
ncclResult_t ncclAlltoAllv(const void* sendbuff, const size_t sendcounts[], const size_t sdispls[],
                           void* recvbuff, const size_t recvcounts[], const size_t rdispls[],
                           ncclDataType_t datatype, ncclComm_t comm, gloo_rocm_stream_t stream);
ncclResult_t ncclAllToAllv(const void* sendbuff, const size_t sendcounts[], const size_t sdispls[],
                           void* recvbuff, const size_t recvcounts[], const size_t rdispls[],
                           ncclDataType_t datatype, ncclComm_t comm, gloo_rocm_stream_t stream);

/* Messages between two ranks match in order, and both ends have the same size. A message to the
 * rank itself needs both its ends in one group. */
ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, gloo_rocm_stream_t stream);
ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, gloo_rocm_stream_t stream);

/* The calls that a thread makes between these two start together, at the outermost ncclGroupEnd.
 * Their order matters only among the collectives of one communicator, and among the messages in one
 * direction with one peer. If one of them returns an error, none starts. A fault that only
 * ncclGroupEnd finds, such as buffers that overlap, may abort its communicator instead. */
ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);

/* Not supported: it ends the group, starts nothing, and returns ncclInvalidUsage. */
typedef struct ncclSimInfo_v22200 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  float estimatedTime;
} ncclSimInfo_t;
#define NCCL_UNDEF_FLOAT -1.0f
#define NCCL_SIM_INFO_INITIALIZER \
  {sizeof(ncclSimInfo_t), 0x74685283, NCCL_VERSION_CODE, NCCL_UNDEF_FLOAT}
ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t* simInfo);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

/* NOLINTEND */

#endif
