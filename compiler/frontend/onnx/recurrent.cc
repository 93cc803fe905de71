// RNN, GRU and LSTM. One product projects the inputs of all times, and a loop does the rest.

#include <functional>

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {
namespace {

using Function = std::function<Expr(Expr)>;

// Each function that has an alpha or a beta takes the next of its list.
std::vector<Function> ReadActivations(Node& node, llvm::ArrayRef<std::string> defaults,
                                      int64_t directions) {
  struct Kind {
    std::string_view name;
    int parameters;
  };
  static constexpr Kind kKinds[] = {
      {"Affine", 2},   {"Elu", 1},        {"HardSigmoid", 2},    {"LeakyRelu", 1},
      {"Relu", 0},     {"ScaledTanh", 2}, {"Sigmoid", 0},        {"Softplus", 0},
      {"Softsign", 0}, {"Tanh", 0},       {"ThresholdedRelu", 1}};
  std::vector<std::string> names = node.Strings("activations");
  for (int64_t i = names.empty() ? 0 : directions; i < directions; ++i)
    llvm::append_range(names, defaults);
  if (names.size() < defaults.size() * directions) node.Invalid("has too few activations");
  std::vector<double> lists[] = {node.Floats("activation_alpha"), node.Floats("activation_beta")};
  std::vector<Function> functions;
  for (const std::string& name : names) {
    const Kind* kind = llvm::find_if(
        kKinds, [&](const Kind& k) { return llvm::StringRef(name).equals_insensitive(k.name); });
    if (kind == std::end(kKinds)) {
      node.Invalid("has no activation '" + name + "'");
      return functions;
    }
    Node::Settings settings;
    for (int i = 0; i < kind->parameters && !lists[i].empty(); ++i) {
      settings[i == 0 ? "alpha" : "beta"] = lists[i].front();
      lists[i].erase(lists[i].begin());
    }
    functions.emplace_back([&node, kind, settings](Expr x) {
      auto get = [&](std::string_view key, double fallback) {
        return settings.contains(key) ? std::get<double>(settings.at(key)) : fallback;
      };
      if (kind->name == "Affine") return x * get("alpha", 1) + get("beta", 0);
      if (kind->name == "ScaledTanh") return Tanh(x * get("beta", 1)) * get("alpha", 1);
      return Apply(node, kind->name, x.value, settings);
    });
  }
  return functions;
}

// What one direction of a layer has. The gates are the first dimension of its weights and biases.
struct Cell {
  // The hidden state times the recurrent weights of some gates, as [batch, gate, hidden].
  Expr Recur(Expr state, int64_t first, int64_t count) const {
    return state.With(node.Dot(state, weights.Sliced(0, first, count), {{}, {}, {1}, {2}})) +
           bias.Sliced(0, first, count);
  }
  Expr Gate(int function, Expr x) const {
    return functions[function](clip > 0 ? Min(Max(x, -clip), clip) : x);
  }

  Node& node;
  Expr weights, bias, peepholes;
  llvm::ArrayRef<Function> functions;
  double clip;
};

// A step takes the projected input and the states, and gives the new states.
using States = llvm::SmallVector<Expr, 2>;

States RnnStep(const Cell& cell, Expr input, const States& states) {
  return {cell.Gate(0, Row(input + cell.Recur(states[0], 0, 1), 1, 0))};
}

States GruStep(const Cell& cell, Expr input, const States& states) {
  const bool resets_late = cell.node.Flag("linear_before_reset");
  const Expr hidden = states[0], recurred = cell.Recur(hidden, 0, resets_late ? 3 : 2);
  auto gate = [&](int64_t index) {
    return cell.Gate(0, Row(input, 1, index) + Row(recurred, 1, index));
  };
  const Expr update = gate(0), reset = gate(1);
  const Expr memory =
      resets_late ? reset * Row(recurred, 1, 2) : Row(cell.Recur(reset * hidden, 2, 1), 1, 0);
  return {(1 - update) * cell.Gate(1, Row(input, 1, 2) + memory) + update * hidden};
}

States LstmStep(const Cell& cell, Expr input, const States& states) {
  constexpr int64_t kInput = 0, kOutput = 1, kForget = 2, kCandidate = 3;
  const Expr gates = input + cell.Recur(states[0], 0, 4);
  auto gate = [&](int64_t index, Expr memory) {
    const Expr x = Row(gates, 1, index);
    return cell.Gate(0, cell.peepholes.value ? x + Row(cell.peepholes, 0, index) * memory : x);
  };
  const Expr admit = gate(kInput, states[1]);
  const Expr keep = cell.node.Flag("input_forget") ? 1 - admit : gate(kForget, states[1]);
  const Expr memory = keep * states[1] + admit * cell.Gate(1, Row(gates, 1, kCandidate));
  return {gate(kOutput, memory) * cell.functions[2](memory), memory};
}

struct Layer {
  int64_t gates, states;
  std::vector<std::string> activations;
  States (*step)(const Cell&, Expr, const States&);
};

// Gives the outputs of all times, and then the last states. Times beyond a sequence's length change
// no state, so going backwards starts at its own end.
Values RunDirection(const Layer& layer, const Cell& cell, Expr inputs, const States& first,
                    bool backwards) {
  Node& node = cell.node;
  const Size times = inputs.sizes()[0];
  Values start = {node.Number(0, inputs.dtype(), Join(times, first[0].sizes()))};
  llvm::append_range(start, first);
  return Repeat(node.Wrap(node.SizeValue(times)), start, [&](Expr round, ValueRange now) {
    const Expr time = backwards ? round.Like(times - 1) - round : round;
    const States old =
        llvm::map_to_vector<2>(now.drop_front(), [&](Value state) { return node.Wrap(state); });
    States fresh = layer.step(cell, Row(inputs, 0, time), old);
    Expr output = fresh[0];
    if (node.Input(4)) {
      const Expr is_within = Along(time < node.In(4).To(DType::kI64), output, 0);
      output = Select(is_within, output, 0);
      for (auto [state, before] : llvm::zip(fresh, old)) state = Select(is_within, state, before);
    }
    Values next = {times == 0 ? now[0] : WithRow(node.Wrap(now[0]), 0, time, output).value};
    llvm::append_range(next, fresh);
    return next;
  });
}

Values Recurrent(Node& node, const Layer& layer) {
  if (!node.HasRanks({3, 3, 3, 2, 1, 3, 3, 2})) return {};
  const std::string direction = node.Choice("direction", {"forward", "reverse", "bidirectional"});
  constexpr const char* kMisfit = "has weights that do not fit its hidden_size and direction";
  const Size hidden = node.In(2).sizes()[2];
  if (node.Has("hidden_size") && !node.ExpectEqual(hidden, node.Int("hidden_size"), kMisfit))
    return {};
  const int64_t directions = direction == "bidirectional" ? 2 : 1, width = hidden.fixed();
  const bool batch_first = node.Flag("layout");
  const double clip = node.Float("clip", 0);
  const std::vector<Function> functions = ReadActivations(node, layer.activations, directions);
  if (!node.ExpectEqual(node.In(1).sizes()[0], directions, kMisfit)) return {};
  auto swapped = [&](Expr x) { return batch_first ? Moved(x, 1, 0) : x; };
  const Expr x = swapped(node.In(0).Widened());
  if (node.Input(4))
    node.Assert((node.In(4) >= 0) & (node.In(4) <= x.sizes()[0]),
                "a sequence's length is out of range");
  std::vector<llvm::SmallVector<Expr>> parts(1 + layer.states);
  for (int64_t index = 0; index < directions && node.ok(); ++index) {
    auto own = [&](size_t input, SizesRef shape) {
      if (!node.Input(input)) return node.Number(0, x.dtype(), shape);
      const Expr all = node.In(input).Widened();
      return Row(input == 5 || input == 6 ? swapped(all) : all, 0, index).Reshaped(shape);
    };
    const Expr biases = own(3, {2, layer.gates, width}),
               weights = own(1, {layer.gates * width, node.In(1).sizes()[2]});
    const Expr inputs = x.With(node.Dot(x, weights, {{}, {}, {2}, {1}}))
                            .Reshaped(Join(x.sizes().take_front(2), Shape{layer.gates, width})) +
                        Row(biases, 0, 0);
    const Cell cell{node,
                    own(2, {layer.gates, width, width}),
                    Row(biases, 0, 1),
                    layer.states == 2 && node.Input(7) ? own(7, {3, width}) : Expr(),
                    llvm::ArrayRef(functions).drop_front(index * layer.activations.size()),
                    clip};
    States first;
    for (int64_t state = 0; state < layer.states; ++state)
      first.push_back(own(5 + state, {x.sizes()[1], width}));
    if (!node.ok()) return {};
    const Values results =
        RunDirection(layer, cell, inputs, first, index == 1 || direction == "reverse");
    for (auto [part, result] : llvm::zip(parts, results))
      part.push_back(As(node.Wrap(result), node.Input(0)));
  }
  if (!node.ok()) return {};
  const Expr outputs = Stack(parts[0], 1);
  Values results = {batch_first ? Moved(outputs, 2, 0) : outputs};
  for (const auto& part : llvm::drop_begin(parts)) results.push_back(swapped(Stack(part, 0)));
  return results;
}

constexpr Operator kOperators[] = {
    {"GRU", 3, [](Node& n) { return Recurrent(n, {3, 1, {"Sigmoid", "Tanh"}, GruStep}); }},
    {"LSTM", 3,
     [](Node& n) { return Recurrent(n, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, LstmStep}); }},
    {"RNN", 3, [](Node& n) { return Recurrent(n, {1, 1, {"Tanh"}, RnnStep}); }},
};

}  // namespace

Operators RecurrentOperators() { return kOperators; }

}  // namespace modelc::onnx
