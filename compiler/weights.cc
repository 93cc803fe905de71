#include "compiler/weights.h"

#include <algorithm>

#include "compiler/constants.h"
#include "compiler/mapped_file.h"
#include "compiler/named_weights.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "runtime/artifact/format.h"

namespace modelc {
namespace {

using graph::Shape;

// Where each element of a row-major tensor goes under a layout. The dimensions contribute
// independently, so the offsets within one row serve all rows.
class Placement {
 public:
  explicit Placement(mlir::RankedTensorType type) : dims_(type.getRank()) {
    const graph::Layout layout = graph::LayoutOf(type);
    const Shape strides = graph::RowMajorStrides(graph::PhysicalShape(type));
    for (auto [dim, stride] : llvm::zip(layout.order, strides)) {
      dims_[dim] = {graph::ShapeOf(type)[dim], layout.TileSize(dim), stride};
    }
    for (auto [i, dim] : llvm::enumerate(layout.tiled_dims)) {
      dims_[dim].stride_in_tile = strides[dims_.size() + i];
    }
  }

  // The elements of as many last dimensions as are worth a table of offsets.
  int64_t RowLength() const {
    constexpr int64_t kEnough = 256, kMost = 1 << 20;
    int64_t length = 1;
    for (const Dim& dim : llvm::reverse(dims_)) {
      if (length >= kEnough || length * dim.size > kMost) break;
      length *= dim.size;
    }
    return length;
  }

  int64_t OffsetOf(int64_t position) const {
    int64_t offset = 0;
    for (const Dim& dim : llvm::reverse(dims_)) {
      const int64_t at = position % dim.size;
      offset += at / dim.tile * dim.stride + at % dim.tile * dim.stride_in_tile;
      position /= dim.size;
    }
    return offset;
  }

 private:
  struct Dim {
    int64_t size, tile, stride, stride_in_tile;
  };

  llvm::SmallVector<Dim> dims_;
};

// Calls `copy` with the first position and the count of each slab, which holds whole rows.
void ForEachSlab(const HostTensor& tensor, int64_t row, auto copy) {
  const int64_t width = SizeOf(tensor.dtype()), slab = llvm::alignTo(kSlabBytes / width, row);
  for (int64_t first = 0; first < tensor.count(); first += slab) {
    copy(first, std::min(slab, tensor.count() - first));
    LetGo(tensor.bytes().substr(first * width, slab * width));
  }
}

template <typename T>
void Write(const HostTensor& tensor, mlir::RankedTensorType type, T* to) {
  const T* from = tensor.elements<T>().data();
  if (tensor.count() < graph::CountOf(type)) {
    std::fill_n(to, graph::CountOf(type), *from);
    return;
  }
  if (!type.getEncoding()) {
    ForEachSlab(tensor, 1, [&](int64_t first, int64_t count) {
      std::copy_n(from + first, count, to + first);
    });
    return;
  }
  const Placement placement(type);
  const auto offsets = llvm::map_to_vector(llvm::seq(placement.RowLength()),
                                           [&](int64_t i) { return placement.OffsetOf(i); });
  ForEachSlab(tensor, std::ssize(offsets), [&](int64_t first, int64_t count) {
    for (const T* next = from + first; next < from + first + count;) {
      T* row = to + placement.OffsetOf(next - from);
      for (const int64_t offset : offsets) row[offset] = *next++;
    }
  });
}

// Two constants that are equal now stay so only if they are made of one weight in the same way.
void NoteSharing(const std::optional<WeightOrigin>& a, const std::optional<WeightOrigin>& b,
                 WeightLedger& ledger) {
  if (a && b && a->name == b->name &&
      a->packing.SerializeAsString() == b->packing.SerializeAsString()) {
    return;
  }
  for (auto [own, other] : {std::pair(&a, &b), {&b, &a}}) {
    if (!*own) continue;
    const std::string partner = *other ? "'" + (*other)->name + "'" : "another constant";
    ledger.Refuse((*own)->name, "it had the same values as " + partner + ", and shares its memory");
  }
}

}  // namespace

graph::ConstantOp PackLater(mlir::OpBuilder& builder, graph::ConstantOp constant,
                            mlir::RankedTensorType type) {
  auto& resources = mlir::DenseResourceElementsHandle::getManagerInterface(builder.getContext());
  const llvm::StringRef source =
      mlir::cast<mlir::DenseResourceElementsAttr>(constant.getValue()).getRawHandle().getKey();
  const auto empty =
      mlir::DenseResourceElementsAttr::get(type.dropEncoding().clone(graph::PhysicalShape(type)),
                                           resources.insert("packed_" + source.str()));
  auto packed = graph::ConstantOp::create(builder, constant.getLoc(), type, empty);
  packed->setAttr(kPacksAttribute,
                  builder.getArrayAttr({constant.getValue(), mlir::TypeAttr::get(type)}));
  return packed;
}

std::optional<uint64_t> WeightsSection::Add(plan::WeightsOp op) {
  constexpr size_t kHashedBytes = 256;
  mlir::ElementsAttr value = op.getValue();
  auto type = mlir::cast<mlir::RankedTensorType>(value.getType());
  if (auto packs = op->getAttrOfType<mlir::ArrayAttr>(kPacksAttribute)) {
    value = mlir::cast<mlir::ElementsAttr>(packs[0]);
    type = mlir::cast<mlir::RankedTensorType>(mlir::cast<mlir::TypeAttr>(packs[1]).getValue());
  } else if (auto splat = mlir::dyn_cast<mlir::SplatElementsAttr>(value); splat && !splat.empty()) {
    value = splat.resizeSplat(type.clone(graph::ShapeRef()));
  }
  const std::optional<HostTensor> elements = PeekTensor(value);
  if (!elements) return std::nullopt;
  WeightLedger& ledger = WeightLedger::Of(op.getContext());
  std::optional<WeightOrigin> origin;
  if (const WeightOrigin* unpacked = ledger.OriginOf(value))
    AddPackingSteps(type, origin.emplace(*unpacked).packing);

  const std::string_view bytes = elements->bytes();
  const size_t hash = llvm::hash_combine(type, llvm::StringRef(bytes).take_front(kHashedBytes));
  for (const auto& [key, entry] : llvm::make_range(by_hash_.equal_range(hash))) {
    if (entry.type != type || !SameBytes(entry.elements.bytes(), bytes)) continue;
    NoteSharing(entry.origin, origin, ledger);
    return entry.offset;
  }
  const uint64_t offset = format::AlignUp(bytes_, format::kBufferAlignment);
  by_hash_.emplace(hash, Entry{*elements, type, offset, std::move(origin)});
  bytes_ = offset + plan::BytesOf(op);
  return offset;
}

void WeightsSection::WriteTo(char* section) const {
  for (const Entry& entry : llvm::make_second_range(by_hash_)) {
    VisitDType(UnsignedLike(entry.elements.dtype()), [&]<typename T>(T) {
      Write(entry.elements, entry.type, reinterpret_cast<T*>(section + entry.offset));
    });
  }
}

void WeightsSection::ListNamed(mlir::MLIRContext* context, format::Manifest& manifest) const {
  std::map<std::string, std::map<uint64_t, const format::WeightPlace*>> places;
  for (const Entry& entry : llvm::make_second_range(by_hash_)) {
    if (entry.origin) places[entry.origin->name][entry.offset] = &entry.origin->packing;
  }
  for (const format::NamedWeight& described : WeightLedger::Of(context).Describe()) {
    format::NamedWeight& weight = *manifest.add_named_weights() = described;
    if (!weight.refusal().empty()) continue;
    for (const auto& [offset, packing] : places[weight.name()])
      (*weight.add_places() = *packing).set_offset(offset);
  }
}

}  // namespace modelc
