// One operand of a block's product, in shared memory, and how it gets there.
//
// It has lines (the rows of `a`, or the columns of `b`) and a depth. Whichever is contiguous in
// global memory is so here too, in panels whose rows have 128 bytes. The 16-byte chunks of each row
// are permuted by the row's number, so that eight rows of one chunk lie in different banks:
//
//   row 0:  0 1 2 3 4 5 6 7
//   row 1:  1 0 3 2 5 4 7 6
//   row 2:  2 3 0 1 6 7 4 5

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_SHARED_TILE_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_SHARED_TILE_H_

#include "backends/cuda/codegen/boxes.h"
#include "backends/cuda/codegen/kernel.h"
#include "backends/cuda/codegen/units.h"

namespace modelc::cuda {

// A matrix in global memory, which may be a view of an image with padding.
struct Matrix {
  // Of an element, and the coordinates that have to be below their sizes for it to exist.
  struct Place {
    Index offset;
    llvm::SmallVector<std::pair<Index, Size>> bounds;
  };

  Pointer memory;
  Size lines, depth;
  std::function<Place(const Index& line, const Index& depth)> locate;
  // If it is set, the matrix is not in `memory`, and this gives its elements. `locate` then says
  // only which of them exist, and which are neighbours.
  std::function<Val(ElementEmitter& elements, const Index& line, const Index& depth)> compute;
  // For TMA, the batch that the matrix belongs to, and its number in that.
  std::optional<StridedMatrices> strided;
  Index member;
};

class SharedTile {
 public:
  // Has room for several `stages`, of which Stage picks one.
  SharedTile(Function& function, DType dtype, int64_t lines, int64_t depth, bool depth_is_minor,
             int64_t stages = 1);

  SharedTile Stage(const Index& stage) const;
  // The same memory, with its depth as the lines.
  SharedTile Transposed() const;
  // The same, for products that leave out what is only zeros after this much of the depth.
  SharedTile WithDepth(int64_t depth) const;
  // The same memory, with the swizzle above even where another would be read faster.
  SharedTile SwizzledAsByTma() const;
  // The same memory, laid out with the depth contiguous. If the depth is one row of 128 bytes, each
  // panel of the other layout keeps its place.
  SharedTile ByDepth() const;

  DType dtype() const { return memory_.dtype; }
  int64_t lines() const { return lines_; }
  int64_t depth() const { return used_depth_; }
  bool depth_is_minor() const { return depth_is_minor_; }

  // An element's lanes have to lie in one chunk.
  Pointer At(const Index& line, const Index& depth) const;
  Val Load(const Index& line, const Index& depth) const {
    return function_->indices().Load(memory_, OffsetOf(line, depth));
  }
  void Store(const Index& line, const Index& depth, Val value) const {
    function_->indices().Store(memory_, OffsetOf(line, depth), value);
  }

  // How wgmma finds the 32 bytes of depth from `first_depth`, of the lines from a multiple of 64.
  Val Descriptor(const Index& first_line, int64_t first_depth) const;

  // All threads start copying a part of the matrix, with zeros for what it lacks.
  void Fetch(const Matrix& matrix, const Index& first_line, const Index& first_depth) const {
    FetchLines(0, lines_, matrix, first_line, first_depth);
  }
  // The same into `count` of the tile's lines, from `own_line` on.
  void FetchLines(int64_t own_line, int64_t count, const Matrix& matrix, const Index& first_line,
                  const Index& first_depth) const;

 private:
  Index OffsetOf(const Index& line, const Index& depth) const;
  int64_t PanelSize() const;
  // The most neighbours that one aligned copy can move.
  int CopyLanes(const Matrix& matrix) const;

  Function* function_;
  Pointer memory_;
  int64_t lines_, depth_, used_depth_;
  bool depth_is_minor_;
  // ldmatrix cannot transpose words, so those are read four rows by two chunks at a time.
  bool swizzles_by_pairs_;
  Index start_;
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_SHARED_TILE_H_
