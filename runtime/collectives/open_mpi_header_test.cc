// Compares open_mpi.h with Open MPI's own mpi.h and library. It never starts MPI.

#define OMPI_SKIP_MPICXX
#include <gtest/gtest.h>
#include <mpi.h>

#include <type_traits>

#include "runtime/collectives/open_mpi.h"

namespace modelc {
namespace {

// Our type for one of MPI's. Its handles, and the statuses that we never read, are pointers to
// structures, and those are all void* to us.
template <typename T>
struct Translate : std::type_identity<T> {};
template <typename T>
using Ours = Translate<T>::type;
template <typename T>
struct Translate<T*> : std::conditional<std::is_class_v<T>, OpenMpi::Handle, Ours<T>*> {};
template <typename R, typename... Parameters>
struct Translate<R(Parameters...)> : std::type_identity<Ours<R>(Ours<Parameters>...)> {};

TEST(OpenMpiHeaderTest, EveryMemberIsWhatTheHeaderDeclares) {
  const OpenMpi mpi = OpenMpi::Load().value();
  size_t compared = 0;
  auto expect_same = [&]<typename Theirs>(const char* name, auto ours, Theirs theirs) {
    EXPECT_TRUE((std::is_same_v<decltype(ours), Ours<Theirs>>)) << name;
    EXPECT_EQ(reinterpret_cast<void*>(ours), reinterpret_cast<void*>(theirs)) << name;
    ++compared;
  };
#define EXPECT_FUNCTION(name) expect_same(#name, mpi.name, &MPI_##name)
  EXPECT_FUNCTION(Initialized);
  EXPECT_FUNCTION(Init_thread);
  EXPECT_FUNCTION(Finalized);
  EXPECT_FUNCTION(Finalize);
  EXPECT_FUNCTION(Abort);
  EXPECT_FUNCTION(Comm_dup);
  EXPECT_FUNCTION(Comm_group);
  EXPECT_FUNCTION(Group_incl);
  EXPECT_FUNCTION(Group_free);
  EXPECT_FUNCTION(Comm_create_group);
  EXPECT_FUNCTION(Isend);
  EXPECT_FUNCTION(Irecv);
  EXPECT_FUNCTION(Testall);
  EXPECT_FUNCTION(Iallreduce);
  EXPECT_FUNCTION(Ireduce_scatter_block);
  EXPECT_FUNCTION(Iallgather);
  EXPECT_FUNCTION(Ialltoall);
  expect_same("comm_world", mpi.comm_world, MPI_COMM_WORLD);
  expect_same("byte", mpi.byte, MPI_BYTE);
  expect_same("f32", mpi.f32, MPI_FLOAT);
  expect_same("f64", mpi.f64, MPI_DOUBLE);
  expect_same("sum", mpi.sum, MPI_SUM);
  EXPECT_EQ(compared, sizeof(OpenMpi) / sizeof(void*)) << "a member of OpenMpi is not compared";
}

TEST(OpenMpiHeaderTest, Constants) {
  EXPECT_EQ(OpenMpi::kThreadSerialized, MPI_THREAD_SERIALIZED);
  EXPECT_EQ(OpenMpi::kInPlace, MPI_IN_PLACE);
  EXPECT_EQ(nullptr, MPI_STATUSES_IGNORE);  // Callers of Testall pass a null pointer.
}

}  // namespace
}  // namespace modelc
