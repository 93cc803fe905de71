#include "compiler/frontend/onnx/drafts.h"

#include <gtest/gtest.h>

#include "compiler/diagnostics.h"
#include "dialects/graph/builder.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Verifier.h"

namespace modelc::onnx {
namespace {

TEST(DraftsTest, TheVerifierReportsAUseFromOutside) {
  mlir::MLIRContext context;
  context.loadDialect<graph::GraphDialect>();
  const mlir::Location nowhere = mlir::UnknownLoc::get(&context);
  const mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(nowhere);
  auto ops = mlir::OpBuilder::atBlockEnd(module.get().getBody());
  {
    Drafts drafts;
    const mlir::Type scalar = mlir::RankedTensorType::get({}, ops.getI64Type());
    graph::Builder(ops, nowhere).Reshape(drafts.block().addArgument(scalar, nowhere), 1);
  }
  const FirstError error(&context);
  EXPECT_TRUE(failed(mlir::verify(module.get())));
  EXPECT_NE(error.ToStatus().message().find("null operand"), std::string::npos);
}

}  // namespace
}  // namespace modelc::onnx
