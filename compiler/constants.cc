#include "compiler/constants.h"

#include <cmath>

#include "compiler/mapped_file.h"
#include "compiler/weight_ledger.h"
#include "dialects/graph/ops.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"

namespace modelc {
namespace {

using graph::Shape;

// Smaller constants are printed with the IR, and equal ones are merged.
constexpr int64_t kMaxInlineElements = 64;

bool AllAlike(const HostTensor& tensor) {
  const std::string_view bytes = tensor.bytes();
  const size_t width = SizeOf(tensor.dtype());
  return !bytes.empty() && SameBytes(bytes.substr(width), bytes.substr(0, bytes.size() - width));
}

// Given a name that is taken, MLIR would try every number after it in turn.
std::string FreshResourceName(mlir::MLIRContext* context) {
  size_t count = 0;
  mlir::DenseResourceElementsHandle::getManagerInterface(context).getBlobManager().getBlobMap(
      [&](const auto& blobs) { count = blobs.size(); });
  return "weights_" + std::to_string(count);
}

}  // namespace

TiledView::TiledView(mlir::RankedTensorType type) {
  const graph::Layout layout = graph::LayoutOf(type);
  for (auto [dim, size] : llvm::enumerate(graph::ShapeOf(type))) {
    padded.push_back(llvm::alignTo(size, layout.TileSize(dim)));
  }
  padded_strides = graph::RowMajorStrides(padded);
  for (int64_t dim : layout.order) strides.push_back(padded_strides[dim] * layout.TileSize(dim));
  strides.append(graph::Pick(padded_strides, layout.tiled_dims));
}

mlir::Type ElementType(mlir::MLIRContext* context, DType dtype) {
  mlir::Builder builder(context);
  switch (dtype) {
      // clang-format off
    case DType::kBool: return builder.getI1Type();
    case DType::kF16: return builder.getF16Type();
    case DType::kBF16: return builder.getBF16Type();
    case DType::kF32: return builder.getF32Type();
    case DType::kF64: return builder.getF64Type();
    // clang-format on
    default:
      return IsUnsigned(dtype) ? builder.getIntegerType(8 * SizeOf(dtype), /*isSigned=*/false)
                               : builder.getIntegerType(8 * SizeOf(dtype));
  }
}

DType DTypeOf(mlir::Type element) {
  if (element.isInteger(1)) return DType::kBool;
  if (element.isBF16()) return DType::kBF16;
  return *llvm::find_if(llvm::drop_begin(kAllDTypes), [&](DType dtype) {
    return IsFloat(dtype) == element.isFloat() &&
           IsUnsigned(dtype) == element.isUnsignedInteger() &&
           SizeOf(dtype) == graph::ElementBytes(element);
  });
}

TensorSpec SpecOf(mlir::Type tensor) {
  auto type = mlir::cast<mlir::RankedTensorType>(tensor);
  return {DTypeOf(type.getElementType()), graph::ShapeOf(type).vec()};
}

mlir::RankedTensorType TensorType(mlir::MLIRContext* context, const TensorSpec& spec) {
  return mlir::RankedTensorType::get(spec.shape, ElementType(context, spec.dtype));
}

mlir::ElementsAttr ToAttribute(mlir::MLIRContext* context, const HostTensor& tensor) {
  const mlir::RankedTensorType type = TensorType(context, tensor.spec());
  const bool splat = AllAlike(tensor);
  const int64_t count = splat ? 1 : tensor.count();
  const llvm::ArrayRef<char> bytes(tensor.data(), count * SizeOf(tensor.dtype()));
  if (count > kMaxInlineElements) return ToResource(context, tensor);
  if (tensor.dtype() == DType::kBool) {
    return mlir::DenseElementsAttr::get(type,
                                        llvm::ArrayRef(tensor.elements<bool>().data(), count));
  }
  return mlir::DenseElementsAttr::getFromRawBuffer(type, bytes);
}

mlir::DenseResourceElementsAttr ToResource(mlir::MLIRContext* context, const HostTensor& tensor) {
  const llvm::ArrayRef<char> bytes(tensor.data(), tensor.bytes().size());
  auto keep_alive = [tensor](void*, size_t, size_t) {};
  return mlir::DenseResourceElementsAttr::get(
      TensorType(context, tensor.spec()), FreshResourceName(context),
      mlir::UnmanagedAsmResourceBlob::allocateWithAlign(bytes, SizeOf(tensor.dtype()), keep_alive));
}

std::optional<HostTensor> ToTensor(mlir::ElementsAttr attribute) {
  if (mlir::isa<mlir::DenseResourceElementsAttr>(attribute))
    WeightLedger::Of(attribute.getContext()).NoteRead(attribute);
  return PeekTensor(attribute);
}

std::optional<HostTensor> PeekTensor(mlir::ElementsAttr attribute) {
  const TensorSpec spec = SpecOf(attribute.getType());
  if (spec.count() == 0) return HostTensor::Zeros(spec);
  if (auto resource = mlir::dyn_cast<mlir::DenseResourceElementsAttr>(attribute)) {
    const mlir::AsmResourceBlob* blob = resource.getRawHandle().getBlob();
    if (blob == nullptr) return std::nullopt;
    return HostTensor::View(spec, blob->getData().data());
  }
  auto dense = mlir::cast<mlir::DenseElementsAttr>(attribute);
  if (spec.dtype == DType::kBool) {  // MLIR packs these into bits.
    HostTensor bools = HostTensor::Zeros(spec);
    llvm::copy(dense.getValues<bool>(), bools.elements<bool>().begin());
    return bools;
  }
  if (!dense.isSplat()) return HostTensor::View(spec, dense.getRawData().data());
  return HostTensor::View({spec.dtype}, dense.getRawData().data())
      .Strided(spec.shape, Shape(spec.shape.size(), 0));
}

HostTensor Pack(const HostTensor& logical, mlir::RankedTensorType type) {
  if (!type.getEncoding()) return logical;
  const TiledView view(type);
  HostTensor padded = logical;
  if (view.padded != logical.shape()) {
    padded = HostTensor::Zeros({logical.dtype(), view.padded});
    padded.Place(logical, view.padded_strides);
  }
  return padded.Strided(graph::PhysicalShape(type), view.strides);
}

HostTensor Unpack(const HostTensor& physical, mlir::RankedTensorType type) {
  if (!type.getEncoding()) return physical;
  const TiledView view(type);
  const HostTensor padded = HostTensor::Zeros({physical.dtype(), view.padded});
  padded.Place(physical, view.strides);
  return padded.Strided(graph::ShapeOf(type), view.padded_strides);
}

std::optional<HostTensor> SplatOf(mlir::Value value) {
  auto constant = value.getDefiningOp<graph::ConstantOp>();
  auto splat = constant ? mlir::dyn_cast<mlir::SplatElementsAttr>(constant.getValue()) : nullptr;
  if (!splat) return std::nullopt;
  return ToTensor(splat.resizeSplat(graph::TensorOf({}, splat.getElementType())));
}

bool IsSplatOf(mlir::Value value, double number) {
  const std::optional<HostTensor> splat = SplatOf(value);
  return splat && splat->DoubleAt(0) == number &&
         (!IsFloat(splat->dtype()) || std::signbit(splat->DoubleAt(0)) == std::signbit(number));
}

}  // namespace modelc
