#include "backends/tpu/device/cell_array.h"

#include <cmath>
#include <deque>
#include <optional>

namespace modelc::tpu {
namespace {

// What moves one cell to the right in each cycle.
struct Wave {
  std::optional<float> activation;
  bool switches = false;
  const std::vector<float>* weights = nullptr;  // Each cell on the way keeps its own.
  ArrayWork* stream = nullptr;                  // Only for the record, with `row`.
  size_t row = 0;
};

struct Cell {
  Wave wave;
  float weight = NAN, next_weight = NAN, sum = 0;
};

// Decides what enters the left edge.
class Controller {
 public:
  Controller(const Chip& chip, std::vector<ArrayWork>& queue) : chip_(chip) {
    for (ArrayWork& work : queue) {
      (work.is_push ? pushes_ : streams_).push_back(&work);
      if (!work.is_push) needs_switch_.push_back(&work != queue.data() && (&work)[-1].is_push);
    }
  }

  bool is_done() const { return streams_.empty(); }

  std::vector<Wave> Step(int64_t cycle) {
    std::vector<Wave> edge(chip_.array_rows());
    Stream(cycle, edge);
    Push(cycle, edge);
    return edge;
  }

 private:
  void Stream(int64_t cycle, std::vector<Wave>& edge) {
    if (chip_.rows_per_bubble() > 0 && since_bubble_ == chip_.rows_per_bubble())
      return void(since_bubble_ = 0);
    if (streams_.empty() || streams_.front()->arrival > cycle) return;
    ArrayWork& work = *streams_.front();
    const bool switches = streamed_ == 0 && needs_switch_.front();
    if (switches && !holds_next_weights_) return;
    if (switches) holds_next_weights_ = false;
    if (streamed_ == 0) work.first_entry = cycle;
    for (size_t k = 0; k < edge.size(); ++k) {
      edge[k] = {.switches = switches, .stream = &work, .row = streamed_};
      if (k < work.rows[streamed_].size()) edge[k].activation = work.rows[streamed_][k];
    }
    ++since_bubble_;
    if (++streamed_ == work.rows.size()) {
      streamed_ = 0;
      streams_.pop_front();
      needs_switch_.pop_front();
    }
  }

  void Push(int64_t cycle, std::vector<Wave>& edge) {
    if (pushes_.empty() || pushes_.front()->arrival > cycle || holds_next_weights_) return;
    const Numbers& weights = pushes_.front()->rows;
    for (int i = 0; i < chip_.weight_rows_per_cycle() && pushed_ < weights.size(); ++i, ++pushed_) {
      edge[pushed_].weights = &weights[pushed_];
    }
    if (pushed_ == weights.size()) {
      pushed_ = 0;
      pushes_.pop_front();
      holds_next_weights_ = true;
    }
  }

  const Chip& chip_;
  std::deque<ArrayWork*> pushes_, streams_;
  std::deque<bool> needs_switch_;  // For each stream.
  size_t pushed_ = 0, streamed_ = 0;
  int64_t since_bubble_ = 0;
  bool holds_next_weights_ = false;
};

// All cells at once, from what their neighbours held in the cycle before.
void Tick(std::vector<std::vector<Cell>>& cells, std::vector<std::deque<Wave>>& skew) {
  for (size_t i = cells.size(); i-- > 0;) {
    for (size_t j = cells[i].size(); j-- > 0;) {
      Cell& cell = cells[i][j];
      cell.wave = j > 0 ? cells[i][j - 1].wave : skew[i].front();
      if (cell.wave.switches) cell.weight = cell.next_weight;
      if (cell.wave.weights && j < cell.wave.weights->size())
        cell.next_weight = (*cell.wave.weights)[j];
      cell.sum = i > 0 ? cells[i - 1][j].sum : 0;
      if (cell.wave.activation) cell.sum += *cell.wave.activation * cell.weight;
    }
    skew[i].pop_front();
  }
}

}  // namespace

void RunCells(const Chip& chip, std::vector<ArrayWork>& queue) {
  Controller controller(chip, queue);
  std::vector<std::vector<Cell>> cells(chip.array_rows(), std::vector<Cell>(chip.array_columns()));
  std::vector<std::deque<Wave>> skew;  // Row i is delayed by i cycles.
  skew.reserve(cells.size());
  for (size_t i = 0; i < cells.size(); ++i) skew.emplace_back(i);
  for (int64_t cycle = 0, inside = 0; !controller.is_done() || inside > 0; ++cycle) {
    const std::vector<Wave> edge = controller.Step(cycle);
    for (size_t i = 0; i < cells.size(); ++i) skew[i].push_back(edge[i]);
    inside += edge[0].stream != nullptr;
    Tick(cells, skew);
    for (const Cell& cell : cells.back()) {
      ArrayWork* stream = cell.wave.stream;
      if (!stream) continue;
      stream->sums.resize(stream->rows.size());
      stream->sums[cell.wave.row].push_back(cell.sum);
      stream->drained = cycle + 1;
    }
    inside -= cells.back().back().wave.stream != nullptr;
  }
}

}  // namespace modelc::tpu
