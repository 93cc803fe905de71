#include "compiler/passes/range_maximum.h"

#include <algorithm>

namespace modelc {

void RangeMaximum::Add(Segment segment, size_t first, size_t last, int64_t amount) {
  if (last < segment.first || segment.last < first) return;
  Node& node = nodes_[segment.node];
  if (first <= segment.first && segment.last <= last) {
    node.added += amount;
    node.highest += amount;
    return;
  }
  const Segment left = segment.Left(), right = segment.Right();
  Add(left, first, last, amount);
  Add(right, first, last, amount);
  node.highest = node.added + std::max(nodes_[left.node].highest, nodes_[right.node].highest);
}

RangeMaximum::Maximum RangeMaximum::HighestIn(Segment segment, size_t first, size_t last) const {
  const Node& node = nodes_[segment.node];
  if (segment.first == segment.last) return {node.highest, segment.first};
  const Segment left = segment.Left(), right = segment.Right();
  bool searches_left = first <= left.last, searches_right = right.first <= last;
  if (first <= segment.first && segment.last <= last) {
    searches_left = nodes_[left.node].highest >= nodes_[right.node].highest;
    searches_right = !searches_left;
  }
  Maximum maximum = HighestIn(searches_left ? left : right, first, last);
  if (searches_left && searches_right) {
    const Maximum other = HighestIn(right, first, last);
    if (other.value > maximum.value) maximum = other;
  }
  maximum.value += node.added;
  return maximum;
}

}  // namespace modelc
