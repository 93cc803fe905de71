// A row of numbers in which adding to a range, and finding its maximum, take logarithmic time.

#ifndef MODELC_COMPILER_PASSES_RANGE_MAXIMUM_H_
#define MODELC_COMPILER_PASSES_RANGE_MAXIMUM_H_

#include <cstddef>
#include <cstdint>
#include <vector>

namespace modelc {

class RangeMaximum {
 public:
  struct Maximum {
    int64_t value;
    size_t position;  // The first that has it.
  };

  // All numbers start as 0. Ranges include both ends.
  explicit RangeMaximum(size_t size) : size_(size), nodes_(2 * size) {}

  void Add(size_t first, size_t last, int64_t amount) { Add(Root(), first, last, amount); }
  int64_t Highest() const { return nodes_[0].highest; }
  Maximum HighestIn(size_t first, size_t last) const { return HighestIn(Root(), first, last); }

 private:
  // A segment tree in preorder. What was added to all of a node's range is not passed down.
  struct Node {
    int64_t added = 0, highest = 0;
  };
  struct Segment {
    size_t middle() const { return (first + last) / 2; }
    Segment Left() const { return {node + 1, first, middle()}; }
    Segment Right() const { return {node + 2 * (middle() - first + 1), middle() + 1, last}; }

    size_t node, first, last;
  };

  Segment Root() const { return {0, 0, size_ - 1}; }
  void Add(Segment segment, size_t first, size_t last, int64_t amount);
  Maximum HighestIn(Segment segment, size_t first, size_t last) const;

  size_t size_;
  std::vector<Node> nodes_;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_PASSES_RANGE_MAXIMUM_H_
