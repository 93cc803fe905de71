// Collects all that modelc lacks for a model, so that one message can list it.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_REFUSALS_H_
#define MODELC_COMPILER_FRONTEND_ONNX_REFUSALS_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace modelc::onnx {

class Refusals {
 public:
  bool empty() const { return reasons_.empty(); }

  // A place is "node 'conv1'" or "input 'x'". Places with the same reason share a line.
  void AddOperator(const std::string& name, const std::string& place);
  // An Unimplemented error. `place` may be empty.
  void Add(const absl::Status& error, const std::string& place);

  // The error for a node that fails only for operators that have been added. Add() passes over it.
  static absl::Status Listed();

  // An Unimplemented error with the whole list, and what to do.
  absl::Status ToStatus() const;

 private:
  struct Reason {
    std::string what;
    std::string message;  // For when it is the only one. An operator has none.
    std::string first_place;
    std::set<std::string> places;
  };

  void Add(const std::string& what, const std::string& message, const std::string& place);

  std::vector<Reason> reasons_;
  std::map<std::string, size_t> positions_;  // By `what`.
};

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_REFUSALS_H_
