// The runtime only moves data, and sums floats. Any other reduction moves all of its terms, and a
// kernel combines them.

#include "compiler/frontend/stablehlo/combiners.h"
#include "compiler/frontend/stablehlo/op.h"

namespace modelc::stablehlo {
namespace {

using graph::DeviceGroups;
using Kind = graph::CollectiveKind;
using Rows = llvm::SmallVector<Shape>;

// The rows of a matrix of numbers below `count`, without the -1 that pads them. Replica groups
// may instead be given as axes of a mesh.
Rows RowsOf(Op& op, StringRef name, int64_t count) {
  if (name == "replica_groups" && mlir::isa_and_present<mlir::DictionaryAttr>(op.Find(name)))
    return op.translator.placement().GroupsAlong(op.Find(name), count);
  auto matrix = mlir::dyn_cast_if_present<mlir::DenseIntElementsAttr>(op.Find(name));
  if (!matrix || (!matrix.empty() && matrix.getType().getRank() != 2) ||
      matrix.size() > count * (count + 1)) {
    op.Invalid("needs a matrix of devices as its " + name + ", and the program has " +
               llvm::Twine(count) + ": see its mhlo.num_replicas and mhlo.num_partitions");
    return {};
  }
  Rows rows;
  for (const auto [index, entry] : llvm::enumerate(matrix)) {
    if (index % matrix.getType().getDimSize(1) == 0) rows.emplace_back();
    if (entry.ult(count)) {
      rows.back().push_back(entry.getZExtValue());
    } else if (!entry.isAllOnes()) {
      op.Invalid("names a device beyond the program's " + llvm::Twine(count) +
                 ": see its mhlo.num_replicas and mhlo.num_partitions");
    }
  }
  llvm::erase_if(rows, [](const Shape& row) { return row.empty(); });
  return rows;
}

// Turns rows of replicas or partitions into rows of devices, as the specification's process groups.
// With a channel, `reduces_or_gathers` spans all partitions, and any other op stays in its replica.
Rows DevicesOf(Op& op, StringRef name, bool reduces_or_gathers) {
  const Placement& placement = op.translator.placement();
  const int64_t replicas = placement.replicas(), partitions = placement.partitions();
  // Text has a channel's handle and type, and bytecode only its id.
  op.Ignore({"type"});
  const bool has_channel = op.Int("handle", op.Int("channel_id", 0)) > 0;
  const bool is_global = op.Flag("use_global_device_ids");
  const bool of_partitions = has_channel && !reduces_or_gathers;
  const int64_t count = is_global ? placement.devices() : of_partitions ? partitions : replicas;
  Rows rows = RowsOf(op, name, count);
  if (rows.empty() && name == "replica_groups") rows = {Sequence(0, count)};
  if (is_global) return rows;
  Rows devices;
  for (const Shape& row : rows) {
    for (int64_t other = 0; other < placement.devices() / count; ++other) {
      if (other == 0 || !has_channel || of_partitions) devices.emplace_back();
      for (const int64_t id : row)
        devices.back().push_back(of_partitions ? other * partitions + id : id * partitions + other);
    }
  }
  return devices;
}

// The size is 0 if the groups' sizes differ.
DeviceGroups Flattened(Op& op, const Rows& rows) {
  DeviceGroups groups{.size = rows.empty() ? 0 : std::ssize(rows[0])};
  for (const Shape& row : rows) {
    groups.devices.append(row);
    if (std::ssize(row) != groups.size) groups.size = 0;
  }
  if (std::ssize(groups.devices) != op.builder.device_count() ||
      !graph::IsPermutation(groups.devices))
    op.Invalid("needs each device once in its replica_groups");
  return groups;
}

DeviceGroups EqualGroups(Op& op, bool reduces_or_gathers = true) {
  const DeviceGroups groups = Flattened(op, DevicesOf(op, "replica_groups", reduces_or_gathers));
  if (groups.size == 0) op.Invalid("needs replica_groups of one size");
  return groups;
}

// Cuts a dimension into `count` pieces, which become the rows of a new first one.
Value Split(Op& op, Value input, StringRef dim_name, int64_t count) {
  const int64_t dim = op.Dim(dim_name, graph::RankOf(input));
  const ShapeRef shape = graph::ShapeOf(input);
  if (op.ok() && shape[dim] % count != 0)
    op.Invalid("cannot cut " + llvm::Twine(shape[dim]) + " into " + llvm::Twine(count) +
               " equal pieces");
  if (!op.ok()) return input;
  const Value cut = op.builder.Reshape(
      input, Join(shape.take_front(dim), count, shape[dim] / count, shape.drop_front(dim + 1)));
  return op.builder.Transpose(cut, Join(dim, graph::OtherDims(std::ssize(shape) + 1, dim)));
}

// The reverse.
Value Concatenated(Op& op, Value rows, StringRef dim_name) {
  const int64_t rank = graph::RankOf(rows), dim = op.Dim(dim_name, rank - 1);
  if (!op.ok()) return rows;
  Shape shape(graph::ShapeOf(rows).drop_front());
  shape[dim] *= graph::ShapeOf(rows)[0];
  return op.builder.Reshape(
      op.builder.Transpose(rows, Join(Sequence(1, dim + 1), 0, Sequence(dim + 1, rank))), shape);
}

Values EachPart(Op& op, ValueRange parts, llvm::function_ref<Value(Value)> apply) {
  return llvm::map_to_vector<2>(parts, [&](Value part) { return op.ok() ? apply(part) : part; });
}

// An operand, in the type in which it is reduced.
Values Promoted(Op& op, size_t index) {
  const mlir::Type element = ElementType(op.source->getContext(), op.ResultDType(index));
  return EachPart(op, op.Operand(index).parts(),
                  [&](Value part) { return op.builder.Convert(part, element); });
}

bool SumsFloats(Op& op, Value operand) {
  return graph::IsFloat(operand) && SoleOpcode(op.source->getRegion(0)) == graph::Opcode::kAdd;
}

Values Sum(Op& op, Kind kind, ValueRange parts, const DeviceGroups& groups) {
  return EachPart(op, parts, [&](Value part) {
    return op.builder.Convert(op.builder.Collective(kind, op.builder.Widen(part), groups),
                              graph::ElementOf(part));
  });
}

Values RowAt(Op& op, ValueRange parts, Value index) {
  return EachPart(op, parts, [&](Value part) {
    const ShapeRef shape = graph::ShapeOf(part).drop_front();
    llvm::SmallVector<Value> starts(shape.size() + 1);
    starts[0] = index;
    return op.builder.Reshape(op.builder.DynamicSlice(part, starts, Join(1, shape)), shape);
  });
}

// Combines what `kind` brings from each member.
Values Reduce(Op& op, Kind kind, ValueRange parts, const DeviceGroups& groups) {
  const Values terms =
      EachPart(op, parts, [&](Value part) { return op.builder.Collective(kind, part, groups); });
  auto term = [&](int64_t member) {
    return EachPart(op, terms, [&](Value part) {
      return op.builder.Reshape(op.builder.SliceDim(part, 0, member, 1),
                                graph::ShapeOf(part).drop_front());
    });
  };
  Values result = term(0);
  for (int64_t member = 1; member < groups.size && op.ok(); ++member)
    result = op.CombineEach(result, term(member));
  return result;
}

// All devices gather, and each picks out its own group.
Values ReduceInUnequalGroups(Op& op, ValueRange parts, const Rows& rows) {
  const int64_t devices = op.builder.device_count();
  const Values terms = EachPart(op, parts, [&](Value part) {
    return op.builder.Collective(Kind::kAllGather, part, {Sequence(0, devices), devices});
  });
  Values result;
  for (size_t member = 0; op.ok(); ++member) {
    Shape table(devices, -1);
    for (const Shape& row : rows) {
      for (const int64_t device : row) table[device] = member < row.size() ? row[member] : -1;
    }
    if (*llvm::max_element(table) < 0) break;
    const Expr source{&op.builder, op.builder.OfThisDevice(table)};
    const Values term = RowAt(op, terms, source);
    if (member == 0) result = term;
    for (auto [kept, next] : llvm::zip(result, member == 0 ? term : op.CombineEach(result, term)))
      kept = op.builder.Select(source >= 0, next, kept);
  }
  return result;
}

// Gives the reduction of one operand to all members of each group.
Values ReduceInGroups(Op& op, size_t operand, const Rows& rows) {
  const DeviceGroups groups = Flattened(op, rows);
  const Values parts = Promoted(op, operand);
  if (!op.ok()) return parts;
  return groups.size == 0           ? ReduceInUnequalGroups(op, parts, rows)
         : SumsFloats(op, parts[0]) ? Sum(op, Kind::kAllReduce, parts, groups)
                                    : Reduce(op, Kind::kAllGather, parts, groups);
}

Values AllReduce(Op& op) {
  const Rows rows = DevicesOf(op, "replica_groups", /*reduces_or_gathers=*/true);
  Values results;
  for (size_t index = 0; index < op.operand_count() && op.ok(); ++index)
    results.append(ReduceInGroups(op, index, rows));
  return results;
}

Values ReduceScatter(Op& op) {
  const DeviceGroups groups = EqualGroups(op);
  const Values parts = EachPart(op, Promoted(op, 0), [&](Value part) {
    return Split(op, part, "scatter_dimension", groups.size);
  });
  return SumsFloats(op, parts[0]) ? Sum(op, Kind::kReduceScatter, parts, groups)
                                  : Reduce(op, Kind::kAllToAll, parts, groups);
}

Values AllGather(Op& op) {
  const DeviceGroups groups = EqualGroups(op);
  return EachPart(op, op.Parts(), [&](Value part) {
    return Concatenated(op, op.builder.Collective(Kind::kAllGather, part, groups),
                        "all_gather_dim");
  });
}

Values AllToAll(Op& op) {
  const DeviceGroups groups = EqualGroups(op, /*reduces_or_gathers=*/false);
  if (op.Int("split_count") != groups.size)
    op.Invalid("needs the size of its groups as its split_count");
  return EachPart(op, op.Parts(), [&](Value part) {
    const Value rows = Split(op, part, "split_dimension", groups.size);
    return Concatenated(op, op.builder.Collective(Kind::kAllToAll, rows, groups),
                        "concat_dimension");
  });
}

// The first of each row sends to the rest, after `skipped` of them.
Values SendAlong(Op& op, const Rows& rows, size_t skipped) {
  const int64_t devices = op.builder.device_count();
  DeviceGroups sources{Shape(devices, -1), devices};
  for (const Shape& row : rows) {
    for (const int64_t target : ShapeRef(row).drop_front(skipped)) {
      if (std::exchange(sources.devices[target], row[0]) >= 0)
        op.Invalid("sends to a device twice");
    }
  }
  return EachPart(op, op.Parts(),
                  [&](Value part) { return op.builder.Collective(Kind::kPermute, part, sources); });
}

Values Permute(Op& op) {
  const Rows pairs = DevicesOf(op, "source_target_pairs", /*reduces_or_gathers=*/false);
  if (llvm::any_of(pairs, [](const Shape& pair) { return pair.size() != 2; }))
    return op.Invalid("needs pairs as its source_target_pairs");
  return SendAlong(op, pairs, 1);
}

// The groups of an op that has a root in each. A device that is in none gets zeros.
class RootedGroups {
 public:
  explicit RootedGroups(Op& op)
      : op_(op),
        has_dynamic_root_(op.Flag("has_dynamic_root")),
        rows_(DevicesOf(op, "replica_groups", /*reduces_or_gathers=*/false)),
        places_(op.builder.device_count(), -1) {
    for (const Shape& row : rows_) {
      if (has_dynamic_root_ && row.size() != rows_[0].size())
        op.Invalid("needs replica_groups of one size");
      for (auto [place, device] : llvm::enumerate(row)) places_[device] = place;
    }
    if (has_dynamic_root_ && (data_count() == 0 || op.Real(data_count()).dtype() != DType::kI32 ||
                              op.Real(data_count()).shape() != ShapeRef(data_count()))) {
      op.Invalid("needs an i32 root for each other operand as its last");
    }
  }

  bool has_dynamic_root() const { return has_dynamic_root_; }
  const Rows& rows() const { return rows_; }
  int64_t data_count() const { return op_.operand_count() - has_dynamic_root_; }

  // With a group of its own for each device that is in none.
  Rows AllRows() const {
    Rows all = rows_;
    for (auto [device, place] : llvm::enumerate(places_)) {
      if (place < 0) all.emplace_back(1, device);
    }
    return all;
  }

  // The place in its group of the root for an operand. One that is out of range is clamped.
  Expr Root(size_t operand) const {
    if (!has_dynamic_root_) return Place().Like(0);
    const Expr root = op_.Real(data_count()).Sliced(0, operand, 1).Reshaped({}).To(DType::kI64);
    return Min(Max(root, 0), std::ssize(rows_[0]) - 1);
  }

  // The place of this device in its group, or -1.
  Expr Place() const { return {&op_.builder, op_.builder.OfThisDevice(places_)}; }

 private:
  Op& op_;
  bool has_dynamic_root_;
  Rows rows_;
  Shape places_;
};

Values ZeroUnless(Op& op, Expr condition, ValueRange parts) {
  return EachPart(op, parts,
                  [&](Value part) { return Select(condition, condition.With(part), 0); });
}

// A root that is known only at run time picks from all that its group has gathered.
Values Broadcast(Op& op) {
  const RootedGroups rooted(op);
  if (!rooted.has_dynamic_root()) return SendAlong(op, rooted.rows(), 0);
  DeviceGroups groups = Flattened(op, rooted.AllRows());
  if (!op.ok()) return {};
  // If some devices are in no group, all gather together, and each group's members stay adjacent.
  Shape first_row(groups.devices.size(), 0);
  if (groups.size == 0) {
    groups.size = std::ssize(groups.devices);
    for (auto [row, device] : llvm::enumerate(groups.devices))
      first_row[device] = row - row % rooted.rows()[0].size();
  }
  Values results;
  for (int64_t index = 0; index < rooted.data_count() && op.ok(); ++index) {
    const Values terms = EachPart(op, op.Parts(index, 1), [&](Value part) {
      return op.builder.Collective(Kind::kAllGather, part, groups);
    });
    const Expr root = rooted.Root(index);
    const Expr row = root + root.With(op.builder.OfThisDevice(first_row));
    results.append(ZeroUnless(op, rooted.Place() >= 0, RowAt(op, terms, row)));
  }
  return results;
}

Values ReduceToRoot(Op& op) {
  const RootedGroups rooted(op);
  Values results;
  for (int64_t index = 0; index < rooted.data_count() && op.ok(); ++index) {
    const Values reduced = ReduceInGroups(op, index, rooted.AllRows());
    results.append(ZeroUnless(op, Equal(rooted.Place(), rooted.Root(index)), reduced));
  }
  return results;
}

Expr DeviceId(Op& op) { return {&op.builder, op.builder.DeviceId()}; }

constexpr Expansion kOps[] = {
    {"all_gather", 1, AllGather},
    {"all_reduce", 1, AllReduce, 1},
    {"all_to_all", 1, AllToAll},
    {"collective_broadcast", 1, Broadcast},
    {"collective_permute", 1, Permute},
    {"collective_reduce", 1, ReduceToRoot, 1},
    {"partition_id", 0,
     [](Op& op) { return Values{DeviceId(op) % op.translator.placement().partitions()}; }},
    {"reduce_scatter", 1, ReduceScatter, 1},
    {"replica_id", 0,
     [](Op& op) { return Values{DeviceId(op) / op.translator.placement().partitions()}; }},
};

}  // namespace

std::span<const Expansion> CollectiveOps() { return kOps; }

}  // namespace modelc::stablehlo
