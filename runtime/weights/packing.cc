#include "runtime/weights/packing.h"

#include <algorithm>
#include <cstring>

#include "runtime/mapping.h"
#include "runtime/small_float.h"
#include "runtime/status_macros.h"

namespace modelc {
namespace {

using format::Rearrangement;

absl::Status Inconsistent() {
  return absl::DataLossError(
      "the artifact is damaged (its list of weights is inconsistent): copy or compile it again");
}

// Whether all positions of the view lie below `count`. No size is below 1.
bool StaysWithin(const Rearrangement& move, const Rearrangement::View& view, uint64_t count) {
  if (view.strides_size() != move.shape_size()) return false;
  __int128 least = view.start(), most = view.start();
  for (int dim = 0; dim < move.shape_size(); ++dim) {
    (view.strides(dim) < 0 ? least : most) += __int128{view.strides(dim)} * (move.shape(dim) - 1);
  }
  return least >= 0 && most < count;
}

bool IsValid(const Rearrangement& move, DType dtype, uint64_t source_count) {
  constexpr int kMostDimensions = 256;
  const TensorSpec moved{dtype, {move.shape().begin(), move.shape().end()}};
  return move.shape_size() <= kMostDimensions && moved.IsValid() && moved.count() > 0 &&
         TensorSpec{dtype, {move.count()}}.IsValid() && moved.count() <= move.count() &&
         StaysWithin(move, move.from(), source_count) && StaysWithin(move, move.to(), move.count());
}

// Along the dimensions from `dim` on.
template <int64_t kWidth>
void Copy(const Rearrangement& move, int dim, const char* from, char* to) {
  if (dim == move.shape_size()) {
    std::memcpy(to, from, kWidth);
    return;
  }
  const int64_t size = move.shape(dim);
  if (size == 1) return Copy<kWidth>(move, dim + 1, from, to);
  const int64_t from_step = move.from().strides(dim) * kWidth;
  const int64_t to_step = move.to().strides(dim) * kWidth;
  if (dim + 1 == move.shape_size()) {
    for (int64_t i = 0; i < size; ++i) std::memcpy(to + i * to_step, from + i * from_step, kWidth);
    return;
  }
  for (int64_t i = 0; i < size; ++i)
    Copy<kWidth>(move, dim + 1, from + i * from_step, to + i * to_step);
}

absl::StatusOr<Mapping> Rearrange(const Rearrangement& move, DType dtype,
                                  std::string_view elements) {
  const int64_t width = SizeOf(dtype);
  if (width > 8 || !IsValid(move, dtype, elements.size() / width)) return Inconsistent();
  ASSIGN_OR_RETURN(Mapping result, Mapping::Allocate(move.count() * width));
  const auto copy = width == 1 ? Copy<1> : width == 2 ? Copy<2> : width == 4 ? Copy<4> : Copy<8>;
  copy(move, 0, elements.data() + move.from().start() * width,
       result.data() + move.to().start() * width);
  return result;
}

void VisitFloat(DType dtype, auto function) {
  if (dtype == DType::kF16) return function(Float16());
  if (dtype == DType::kBF16) return function(BFloat16());
  return dtype == DType::kF32 ? function(0.0f) : function(0.0);
}

absl::StatusOr<Mapping> Convert(DType from, DType to, std::string_view elements) {
  if (!IsFloat(from) || !IsFloat(to)) return Inconsistent();
  const size_t count = elements.size() / SizeOf(from);
  ASSIGN_OR_RETURN(Mapping result, Mapping::Allocate(count * SizeOf(to)));
  VisitFloat(from, [&]<typename From>(From element) {
    VisitFloat(to, [&]<typename To>(To) {
      To* converted = reinterpret_cast<To*>(result.data());
      for (size_t i = 0; i < count; ++i) {
        std::memcpy(&element, elements.data() + i * sizeof(From), sizeof(From));
        converted[i] = static_cast<To>(static_cast<double>(element));
      }
    });
  });
  return result;
}

}  // namespace

absl::Status PackWeight(DType dtype, std::string_view elements, const format::WeightPlace& place,
                        std::span<char> section) {
  Mapping last;  // It holds `elements`, after the first step.
  for (const format::WeightStep& step : place.steps()) {
    if (step.has_rearrange()) {
      ASSIGN_OR_RETURN(last, Rearrange(step.rearrange(), dtype, elements));
    } else {
      ASSIGN_OR_RETURN(last, Convert(dtype, DType{step.convert_to()}, elements));
      dtype = DType{step.convert_to()};
    }
    elements = last.bytes();
  }
  if (place.offset() > section.size() || elements.size() > section.size() - place.offset())
    return Inconsistent();
  std::ranges::copy(elements, section.data() + place.offset());
  return absl::OkStatus();
}

}  // namespace modelc
