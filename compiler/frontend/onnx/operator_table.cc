// Prints the table of operators that docs/models.md holds.

#include <iostream>

#include "compiler/frontend/onnx/operators.h"

int main() {
  std::cout << "| Family | Operators |\n|---|---|\n";
  for (const auto& [title, operators] : modelc::onnx::Families()) {
    std::map<llvm::StringRef, std::set<llvm::StringRef>> by_domain;
    for (const modelc::onnx::Operator& op : operators()) {
      const auto [front, back] = llvm::StringRef(op.name).rsplit('.');
      by_domain[back.empty() ? "" : front].insert(back.empty() ? front : back);
    }
    for (const auto& [domain, names] : by_domain) {
      std::cout << "| " << title << (domain.empty() ? "" : ", in `" + domain.str() + "`") << " | "
                << llvm::join(names, ", ") << " |\n";
    }
  }
}
