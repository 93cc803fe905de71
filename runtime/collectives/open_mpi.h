// The little of Open MPI that modelc uses. It is loaded when it is first needed, so neither
// building nor running on one machine needs it. Its own handler ends the job on any error.
// open_mpi_header_test.cc compares these declarations with mpi.h.

#ifndef MODELC_RUNTIME_COLLECTIVES_OPEN_MPI_H_
#define MODELC_RUNTIME_COLLECTIVES_OPEN_MPI_H_

#include "absl/status/statusor.h"

namespace modelc {

// NOLINTBEGIN(readability-identifier-naming): these are MPI's names.
struct OpenMpi {
  // A communicator, a group, a type, an operation or a request.
  using Handle = void*;
  static constexpr int kThreadSerialized = 2;
  static inline void* const kInPlace =
      reinterpret_cast<void*>(1);  // NOLINT(performance-no-int-to-ptr)

  static absl::StatusOr<OpenMpi> Load();

  int (*Initialized)(int* flag);
  int (*Init_thread)(int* argc, char*** argv, int wanted, int* provided);
  int (*Finalized)(int* flag);
  int (*Finalize)();
  int (*Abort)(Handle, int status);
  int (*Comm_dup)(Handle, Handle* copy);
  int (*Comm_group)(Handle, Handle* group);
  int (*Group_incl)(Handle group, int count, const int* ranks, Handle* part);
  int (*Group_free)(Handle* group);
  int (*Comm_create_group)(Handle, Handle group, int tag, Handle* created);
  int (*Isend)(const void*, int count, Handle type, int to, int tag, Handle, Handle* request);
  int (*Irecv)(void*, int count, Handle type, int from, int tag, Handle, Handle* request);
  int (*Testall)(int count, Handle* requests, int* flag, void* statuses);
  int (*Iallreduce)(const void*, void*, int count, Handle type, Handle op, Handle, Handle* request);
  decltype(Iallreduce) Ireduce_scatter_block;
  int (*Iallgather)(const void*, int count, Handle type, void*, int count_again, Handle type_again,
                    Handle, Handle* request);
  decltype(Iallgather) Ialltoall;

  Handle comm_world, byte, f32, f64, sum;
};
// NOLINTEND(readability-identifier-naming)

}  // namespace modelc

#endif  // MODELC_RUNTIME_COLLECTIVES_OPEN_MPI_H_
