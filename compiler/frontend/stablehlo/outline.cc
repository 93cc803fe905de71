#include "compiler/frontend/stablehlo/outline.h"

#include "compiler/cache.h"
#include "compiler/diagnostics.h"
#include "compiler/frontend/stablehlo/translator.h"
#include "dialects/stablehlo/dialects.h"
#include "runtime/status_macros.h"

namespace modelc::stablehlo {
namespace {

std::vector<uint32_t> TokensIn(mlir::ValueRange values) {
  std::vector<uint32_t> tokens;
  for (auto [index, value] : llvm::enumerate(values)) {
    if (mlir::isa<mlir::NoneType>(value.getType())) tokens.push_back(index);
  }
  return tokens;
}

// An artifact keeps the outermost names of a location: those of ports, and the nodes of launches.
void AppendNames(mlir::Location location, std::string& text) {
  location->walk([&](mlir::Location part) {
    auto name = mlir::dyn_cast<mlir::NameLoc>(part);
    if (name) text.append(name.getName().strref()).push_back(0);
    return name ? mlir::WalkResult::skip() : mlir::WalkResult::advance();
  });
  text.push_back('\n');
}

// Large constants are hashed where they lie, instead of being printed.
std::string DigestOf(mlir::ModuleOp module) {
  constexpr int64_t kMostPrintedElements = 1024;
  std::string text, names;
  llvm::raw_string_ostream stream(text);
  module.print(stream, mlir::OpPrintingFlags()
                           .printGenericOpForm()
                           .assumeVerified()
                           .useLocalScope()
                           .elideLargeElementsAttrs(kMostPrintedElements));
  std::vector<std::string_view> pieces;
  auto add_data = [&](mlir::ElementsAttr constant) {
    llvm::ArrayRef<char> data;
    if (auto dense = mlir::dyn_cast<mlir::DenseIntOrFPElementsAttr>(constant))
      data = dense.getRawData();
    if (auto blob = mlir::dyn_cast<mlir::DenseResourceElementsAttr>(constant))
      data = blob.getData();
    pieces.emplace_back(data.data(), data.size());
  };
  module.walk([&](mlir::Operation* op) {
    AppendNames(op->getLoc(), names);
    for (mlir::Region& region : op->getRegions()) {
      for (mlir::Value argument : region.getArguments()) AppendNames(argument.getLoc(), names);
    }
    op->getRawDictionaryAttrs().walk(add_data);
    if (mlir::Attribute properties = op->getPropertiesAsAttribute()) properties.walk(add_data);
  });
  pieces.insert(pieces.end(), {text, names});
  return Digest(pieces);
}

}  // namespace

absl::StatusOr<Outline> OutlineOf(std::string_view bytes, mlir::MLIRContext* context) {
  const FirstError error(context);
  const mlir::OwningOpRef<mlir::ModuleOp> owner = Parse(bytes, context);
  if (!owner) return About("cannot read it as StableHLO", error.ToStatus());
  mlir::ModuleOp module = *owner;
  Outline outline{.name = module.getName().value_or("main").str(), .digest = DigestOf(module)};
  mlir::OpBuilder ops(context);
  graph::Builder unused(ops, module.getLoc());
  if (mlir::Operation* entry = Translator(module, unused).EntryFunction()) {
    mlir::Block& body = entry->getRegion(0).front();
    outline.token_inputs = TokensIn(body.getArguments());
    outline.token_outputs = TokensIn(body.back().getOperands());
  }
  return outline;
}

}  // namespace modelc::stablehlo
