#include "compiler/frontend/stablehlo/placement.h"

#include "compiler/diagnostics.h"
#include "compiler/frontend/stablehlo/op.h"
#include "dialects/stablehlo/dialects.h"
#include "llvm/Support/SaveAndRestore.h"
#include "runtime/artifact/devices.h"

namespace modelc::stablehlo {
namespace {

using mlir::Attribute;

constexpr StringRef kPassOn[] = {"builtin.unrealized_conversion_cast",
                                 "call",
                                 "composite",
                                 "get_tuple_element",
                                 "optimization_barrier",
                                 "sdy.manual_computation",
                                 "sdy.named_computation",
                                 "sdy.propagation_barrier",
                                 "sdy.reshard",
                                 "sdy.sharding_constraint",
                                 "sdy.sharding_group",
                                 "tuple",
                                 "while"};
constexpr StringRef kTakeAPart[] = {"dynamic_slice", "gather", "slice"};

// These give null, or nothing, for anything of another kind.
Attribute Field(Attribute attribute, StringRef name) {
  auto fields = mlir::dyn_cast_if_present<mlir::DictionaryAttr>(attribute);
  return fields ? fields.get(name) : nullptr;
}
llvm::ArrayRef<Attribute> Items(Attribute attribute) {
  auto list = mlir::dyn_cast_if_present<mlir::ArrayAttr>(attribute);
  return list ? list.getValue() : llvm::ArrayRef<Attribute>();
}

// Anything that is no count of devices gives one too many.
int64_t CountIn(Attribute attribute) {
  auto number = mlir::dyn_cast_if_present<mlir::IntegerAttr>(attribute);
  constexpr int64_t kTooMany = format::kMaxDevices + 1;
  return number ? number.getValue().getLimitedValue(kTooMany) : kTooMany;
}

struct Axes {
  llvm::SmallVector<Attribute> names;
  Shape sizes;
};

Axes AxesOf(Attribute mesh) {
  Axes axes;
  for (const Attribute axis : Items(Field(mesh, "axes"))) {
    axes.names.push_back(Field(axis, "name"));
    axes.sizes.push_back(CountIn(Field(axis, "size")));
  }
  return axes;
}

bool IsCollective(mlir::Operation* op) {
  return llvm::any_of(CollectiveOps(),
                      [&](const auto& row) { return row.name == CanonicalName(op); });
}

// Whether it is a collective, or a shard_map that one device cannot stand in for.
bool NeedsItsMesh(mlir::Operation* op) {
  if (IsCollective(op)) return true;
  if (CanonicalName(op) != "sdy.manual_computation" || op->getNumRegions() == 0) return false;
  mlir::Region& body = op->getRegion(0);
  if (body.empty() || body.front().empty()) return false;
  return !llvm::equal(body.getArgumentTypes(), op->getOperandTypes()) ||
         !llvm::equal(body.front().back().getOperandTypes(), op->getResultTypes());
}

// JAX says that there is one partition unless an argument is sharded, whatever the mesh.
int64_t PartitionsByMesh(mlir::ModuleOp source) {
  int64_t largest = 1;
  for (mlir::Operation& op : source.getOps()) {
    if (CanonicalName(&op) == "sdy.mesh")
      largest = std::max(largest, graph::BoundedProduct(AxesOf(FindAttribute(&op, "mesh")).sizes));
  }
  auto find = [](mlir::Operation* op) { return mlir::WalkResult(mlir::failure(NeedsItsMesh(op))); };
  const bool is_needed = largest > 1 && source.walk(find).wasInterrupted();
  return is_needed ? std::min<int64_t>(largest, format::kMaxDevices + 1) : 1;
}

}  // namespace

Placement::Placement(mlir::ModuleOp source, graph::Builder& builder) : builder_(builder) {
  auto count = [&](StringRef name) {
    return source->hasAttr(name) ? std::max<int64_t>(1, CountIn(source->getAttr(name))) : 1;
  };
  replicas_ = count("mhlo.num_replicas");
  partitions_ = count("mhlo.num_partitions");
  if (devices() == 1) partitions_ = PartitionsByMesh(source);
  if (devices() > format::kMaxDevices) {
    EmitUnsupported(builder.location())
        << "programs for more than " << format::kMaxDevices << " devices";
    builder.MarkFailed();
  }
  bool communicates = false;
  source.walk([&](mlir::Operation* op) {
    if (CanonicalName(op) == "sdy.mesh")
      meshes_[FindAttribute(op, "sym_name")] = FindAttribute(op, "mesh");
    communicates |= IsCollective(op);
  });
  is_manual_ = replicas_ > 1 || (partitions_ > 1 && meshes_.empty() && communicates);
}

std::optional<Placement::Mesh> Placement::MeshOf(Attribute user, int64_t count) {
  Attribute described = Field(user, "mesh");
  if (auto name = mlir::dyn_cast_if_present<mlir::FlatSymbolRefAttr>(described))
    described = name.getAttr();
  if (mlir::isa_and_present<mlir::StringAttr>(described)) described = meshes_.lookup(described);
  const Axes axes = AxesOf(described);
  Mesh mesh{axes.names, axes.sizes};
  if (described && mesh.names.empty()) return mesh;
  const Attribute ids = Field(described, "device_ids");
  const bool has_integers = !ids || AppendIntegers(ids, mesh.devices);
  if (mesh.devices.empty()) mesh.devices = Sequence(0, count);
  if (has_integers && graph::BoundedProduct(mesh.sizes) == count &&
      std::ssize(mesh.devices) == count && graph::IsPermutation(mesh.devices)) {
    return mesh;
  }
  builder_.Fail("a sharding or a collective names no mesh of the program's " + llvm::Twine(count) +
                " devices");
  return std::nullopt;
}

llvm::SmallVector<Shape> Placement::GroupsAlong(Attribute mesh_and_axes, int64_t count) {
  const std::optional<Mesh> mesh = MeshOf(mesh_and_axes, count);
  if (!mesh) return {};
  auto fail = [&] {
    builder_.Fail("replica groups must name distinct axes of their mesh, or parts of them");
    return llvm::SmallVector<Shape>();
  };
  // The positions in the mesh of the first group's members. The other groups are shifted copies.
  Shape offsets = {0};
  const Shape strides = graph::RowMajorStrides(mesh->sizes);
  for (const Attribute named : Items(Field(mesh_and_axes, "axes"))) {
    const size_t axis = llvm::find(mesh->names, Field(named, "name")) - mesh->names.begin();
    if (axis == mesh->names.size()) return fail();
    // A part of an axis is its middle factor when it is cut into [before, size, rest].
    const Attribute part = Field(named, "sub_axis_info");
    const int64_t whole = mesh->sizes[axis], before = part ? CountIn(Field(part, "pre_size")) : 1;
    const int64_t size = part ? CountIn(Field(part, "size")) : whole;
    if (before * size == 0 || whole % (before * size) != 0 || std::ssize(offsets) * size > count)
      return fail();
    const int64_t stride = strides[axis] * (whole / (before * size));
    for (const int64_t offset : std::exchange(offsets, {})) {
      for (int64_t index = 0; index < size; ++index) offsets.push_back(offset + index * stride);
    }
  }
  llvm::SmallVector<Shape> groups;
  std::vector<bool> is_taken(mesh->devices.size(), false);
  for (size_t first = 0; first < is_taken.size(); ++first) {
    if (is_taken[first]) continue;
    Shape& group = groups.emplace_back();
    for (const int64_t offset : offsets) {
      const size_t position = first + offset;
      if (position >= is_taken.size() || is_taken[position]) return fail();
      is_taken[position] = true;
      group.push_back(mesh->devices[position]);
    }
  }
  return groups;
}

// The devices are those of the mesh, transposed so that the axes of the dimensions come first.
std::optional<Sharding> Placement::Read(Attribute attribute) {
  if (!attribute || !has_shardings()) return std::nullopt;
  const std::optional<Mesh> mesh = MeshOf(attribute, devices());
  if (!mesh) return std::nullopt;
  if (Field(attribute, "is_unreduced") == builder_.op_builder().getBoolAttr(true))
    RefusePartitioning("a sharding has unreduced axes");
  Sharding sharding;
  Shape order;
  for (const Attribute dim : Items(Field(attribute, "dims"))) {
    sharding.pieces.push_back(1);
    for (const Attribute name : Items(dim)) {
      const int64_t axis = llvm::find(mesh->names, name) - mesh->names.begin();
      if (axis == std::ssize(mesh->names) || llvm::is_contained(order, axis)) {
        RefusePartitioning("a sharding does not name whole axes of its mesh, each once");
        return std::nullopt;
      }
      sharding.pieces.back() *= mesh->sizes[order.emplace_back(axis)];
    }
  }
  order.append(graph::OtherDims(std::ssize(mesh->sizes), order));
  const Shape strides = graph::RowMajorStrides(mesh->sizes);
  for (int64_t place = 0; place < std::ssize(mesh->devices); ++place) {
    int64_t position = 0, rest = place;
    for (const int64_t axis : llvm::reverse(order)) {
      position += rest % mesh->sizes[axis] * strides[axis];
      rest /= mesh->sizes[axis];
    }
    sharding.devices.push_back(mesh->devices[position]);
  }
  return sharding;
}

bool Placement::SpanTheMesh(Attribute axes, Attribute sharding) {
  const std::optional<Mesh> mesh = MeshOf(sharding, devices());
  return !mesh || llvm::all_of_zip(mesh->names, mesh->sizes, [&](Attribute name, int64_t size) {
    return size == 1 || llvm::is_contained(Items(axes), name);
  });
}

// A barrier makes a new value, since the old one may have another meaning elsewhere.
Value Placement::Mark(Value part, const Sharding& sharding) {
  if (Of(part) == sharding) return part;
  if (!sharding.is_whole() && std::ssize(sharding.pieces) != graph::RankOf(part))
    builder_.Fail("a sharding has another rank than its tensor");
  const Value marked = builder_.Unary<graph::BarrierOp>(part);
  shardings_[marked] = sharding;
  return marked;
}

Value Placement::Move(Value part, const Sharding& to) {
  return builder_.ok() ? Mark(Reshard(builder_, part, Of(part), to), to) : part;
}

llvm::SmallVector<Sharding> Placement::OfEach(ValueRange parts) const {
  return llvm::map_to_vector(parts, [&](Value part) { return Of(part); });
}

Values Placement::MarkEach(ValueRange parts, llvm::ArrayRef<Sharding> shardings) {
  Values marked = parts;
  for (auto [part, sharding] : llvm::zip(marked, shardings)) part = Mark(part, sharding);
  return marked;
}

Values Placement::MoveEach(ValueRange parts, llvm::ArrayRef<Sharding> to) {
  Values moved = parts;
  for (auto [part, sharding] : llvm::zip(moved, to)) part = Move(part, sharding);
  return moved;
}

void Placement::Admit(mlir::Operation* op, Values& parts) {
  for (Value& part : parts) {
    if (Of(part).is_whole() || llvm::is_contained(kPassOn, CanonicalName(op))) continue;
    if (!llvm::is_contained(kTakeAPart, CanonicalName(op)))
      return RefusePartitioning(DisplayName(op) + " reads a sharded array outside shard_map");
    part = Move(part, {});
  }
}

Values Placement::Inside(llvm::function_ref<Values()> manual_computation) {
  const llvm::SaveAndRestore inside(is_inside_, true);
  return manual_computation();
}

void Placement::RefusePartitioning(const llvm::Twine& because) {
  if (builder_.ok()) {
    EmitUnsupported(builder_.location())
        << "automatic partitioning, which this program needs because " << because
        << ": compute inside jax.shard_map over all axes or jax.pmap, or on replicated arrays";
  }
  builder_.MarkFailed();
}

}  // namespace modelc::stablehlo
