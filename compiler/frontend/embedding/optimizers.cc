// A built-in optimizer is the combiner of one scatter into the table and its slots, so each touched
// element is read and written once. A user's function gets copies of the rows.

#include "compiler/frontend/embedding/optimizers.h"

#include <cmath>

#include "compiler/diagnostics.h"

namespace modelc::embedding {
namespace {

using graph::Join;
using graph::kNoDim;
using mlir::ValueRange;
using Exprs = llvm::SmallVector<Expr, 3>;

Expr Clipped(Expr x, const Range& range) {
  if (range.min() > -INFINITY) x = Max(x, range.min());
  return range.max() < INFINITY ? Min(x, range.max()) : x;
}

// An id for each element of the rows that it names.
Expr AlongRows(Expr ids, int64_t width) {
  return ids.With(
      ids.builder->Broadcast(ids, Join(ids.shape(), width), graph::Sequence(0, ids.rank())));
}

// Gives nothing unless the function gives values like `wanted`. An error is about `subject`.
Values Call(CallFunction call, const std::string& function, const std::string& subject,
            graph::Builder& builder, ValueRange arguments, ValueRange wanted) {
  auto show = [](ValueRange values) {
    auto spec = [](mlir::Value value) { return SpecOf(value.getType()).ToString(); };
    return llvm::join(llvm::map_range(values, spec), ", ");
  };
  if (!builder.ok()) return {};
  std::optional<FirstError> error(builder.location().getContext());
  const Values given = call(builder, function, arguments);
  if (show(given) != show(wanted))
    builder.Fail("it must give " + show(wanted) + ", but gives " + show(given));
  if (builder.ok()) return given;
  const absl::Status status = error->ToStatus();
  error.reset();
  const mlir::Location nowhere = builder.op_builder().getUnknownLoc();
  (absl::IsUnimplemented(status) ? EmitUnsupported(nowhere) : mlir::emitError(nowhere))
      << subject << ": " << std::string(status.message());
  return {};
}

Expr RateAt(const Table& table, Expr step, CallFunction call) {
  const Optimizer& optimizer = table.optimizer();
  const Expr zero = step.Like(0).To(DType::kF32);
  if (optimizer.has_learning_rate()) return zero.Like(optimizer.learning_rate());
  if (!optimizer.has_schedule()) return zero.Like(optimizer.has_sgd() ? 0.01 : 0.001);
  const Schedule& schedule = optimizer.schedule();
  if (schedule.has_function()) {
    const Values rate =
        Call(call, schedule.function(), "the schedule of table '" + table.name() + "'",
             *step.builder, step.value, zero.value);
    return rate.empty() ? zero : zero.With(rate[0]);
  }
  const auto& points = schedule.point();
  Expr rate = zero.Like(points[0].learning_rate());
  for (const auto& [from, to] : llvm::zip(points, llvm::drop_begin(points))) {
    const Expr part = Min((step - from.step()).To(DType::kF32) / (to.step() - from.step()), 1);
    rate = Select(step > from.step(), (1 - part) * from.learning_rate() + part * to.learning_rate(),
                  rate);
  }
  return rate;
}

// Each of these takes and gives an element of the table, and then one of each slot.

Exprs Apply(const Adagrad&, const Exprs& old, Expr gradient, Expr rate) {
  const Expr accumulator = old[1] + gradient * gradient;
  return {old[0] - rate * gradient / Sqrt(accumulator), accumulator};
}

Exprs Apply(const Adam& adam, const Exprs& old, Expr gradient, Expr rate) {
  const Expr momentum = adam.beta1() * old[1] + (1 - adam.beta1()) * gradient;
  const Expr velocity = adam.beta2() * old[2] + (1 - adam.beta2()) * gradient * gradient;
  return {old[0] - rate * momentum / Sqrt(velocity + adam.epsilon() * adam.epsilon()), momentum,
          velocity};
}

Exprs Apply(const Ftrl& ftrl, const Exprs& old, Expr gradient, Expr rate) {
  auto raised = [&](Expr x) { return ftrl.power() == -0.5 ? Sqrt(x) : Pow(x, -ftrl.power()); };
  const Expr accumulator = old[1] + gradient * gradient, scale = raised(accumulator);
  const Expr linear = old[2] + gradient - (scale - raised(old[1])) * old[0] / rate;
  return {(Min(Max(linear, -ftrl.l1()), ftrl.l1()) - linear) /
              ((scale + ftrl.beta()) / rate + 2 * ftrl.l2()),
          accumulator, linear};
}

// A scatter has as many updates as matrices. SGD's one is its step, and the others' second the
// rate.
Values ApplyBuiltIn(const Optimizer& optimizer, ValueRange state, Expr ids, Expr gradients,
                    Expr rate) {
  Values updates(state.size(), gradients.builder->BroadcastTo(rate, gradients.shape()));
  updates[0] = optimizer.has_sgd() ? gradients * rate : gradients;
  return CombineAt(state, updates, ids, [&](ValueRange elements, ValueRange given) {
    const Exprs old = llvm::map_to_vector<3>(elements, [&](auto value) { return ids.With(value); });
    auto apply = [&](const auto& kind) {
      return Apply(kind, old, ids.With(given[0]), ids.With(given[1]));
    };
    Exprs next = optimizer.has_sgd()       ? Exprs{old[0] - ids.With(given[0])}
                 : optimizer.has_adagrad() ? apply(optimizer.adagrad())
                 : optimizer.has_adam()    ? apply(optimizer.adam())
                                           : apply(optimizer.ftrl());
    next[0] = Clipped(next[0], optimizer.clip_weight());
    return Values(next.begin(), next.end());
  });
}

}  // namespace

Expr RowsAt(Expr matrix, Expr ids) {
  return ids.With(ids.builder->Gather(matrix, AlongRows(ids, matrix.shape()[1]).value, 0,
                                      {kNoDim, ids.rank()}));
}

Values CombineAt(ValueRange matrices, ValueRange updates, Expr ids,
                 graph::Builder::Combine combine) {
  return ids.builder->Scatter(matrices, updates,
                              AlongRows(ids, graph::ShapeOf(matrices[0])[1]).value, 0,
                              {kNoDim, ids.rank()}, combine);
}

Values Optimise(const Table& table, ValueRange state, Expr ids, Expr gradients, Expr step,
                CallFunction call) {
  const Optimizer& optimizer = table.optimizer();
  const Expr rate = RateAt(table, step, call);
  gradients = Clipped(gradients, optimizer.clip_gradient());
  if (!optimizer.has_custom()) return ApplyBuiltIn(optimizer, state, ids, gradients, rate);

  const Values old = llvm::map_to_vector<2>(
      state, [&](mlir::Value matrix) { return RowsAt(ids.With(matrix), ids).value; });
  Values arguments = old;
  arguments.append({gradients, rate, step});
  Values next =
      Call(call, optimizer.custom().function(),
           "the update function of table '" + table.name() + "'", *ids.builder, arguments, old);
  if (next.empty()) return state;
  next[0] = Clipped(ids.With(next[0]), optimizer.clip_weight());
  for (auto [matrix, rows] : llvm::zip(state, next))
    rows =
        CombineAt(matrix, rows, ids, [](ValueRange, ValueRange fresh) { return Values(fresh); })[0];
  return next;
}

}  // namespace modelc::embedding
