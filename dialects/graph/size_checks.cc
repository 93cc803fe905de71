#include "dialects/graph/size_checks.h"

#include "dialects/graph/symbols.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

namespace modelc::graph {
namespace {

class Checker {
 public:
  void Check(mlir::Block& block) {
    for (mlir::Operation& op : llvm::make_early_inc_range(block)) {
      if (auto require = mlir::dyn_cast<RequireOp>(op)) {
        if (!IsNews(require.getSize())) require.erase();
      } else if (IsControlFlow(&op)) {
        // What a region has checked need not hold outside it.
        for (mlir::Region& region : op.getRegions()) CheckRegion(region);
      } else if (HasOpenSizes(&op)) {
        Check(&op);
      }
    }
  }

 private:
  void CheckRegion(mlir::Region& region) {
    const size_t before = checked_.size();
    Check(region.front());
    while (checked_.size() > before) checked_.pop_back();
  }

  bool IsNews(Size size) { return size.least() < 0 && checked_.insert(size.encoded()); }

  void Require(Size size, const llvm::Twine& message) {
    if (!IsNews(size)) return;
    mlir::OpBuilder builder(op_);
    RequireOp::create(builder, op_->getLoc(), size, message.str());
  }

  // Nothing is asked if `count` is 0.
  void RequireUnlessEmpty(Size count, Size size, const llvm::Twine& message) {
    if (size.least() < 0 && !checked_.contains(size.encoded()))
      Require(MaxSize(size, -count), message);
  }

  void Check(mlir::Operation* op) {
    op_ = op;
    for (mlir::Value result : op->getResults()) {
      const SizesRef sizes = SizesOf(result);
      // As for fixed sizes, the limit holds for the dimensions that are not empty.
      Size extent = 1;
      for (const Size size : sizes) {
        Require(size, "a dimension has a negative size: " + Show(sizes));
        extent *= MaxSize(size, 1);
      }
      Require(kMaxElements - extent, "a tensor has more than 2^44 elements: " + Show(sizes));
    }
    llvm::TypeSwitch<mlir::Operation*>(op)
        .Case<ReshapeOp, SliceOp, PadOp, SortOp>([&](auto typed) { CheckRule(typed); })
        .Case<GatherOp, ScatterOp>([&](auto typed) { CheckWindows(typed); });
  }

  void CheckRule(ReshapeOp reshape) {
    const Size excess = ElementCount(reshape.getInput()) - ElementCount(reshape);
    const std::string message =
        "cannot reshape " + Show(SizesOf(reshape.getInput())) + " to " + Show(SizesOf(reshape));
    Require(excess, message);
    Require(-excess, message);
  }

  void CheckRule(SliceOp slice) {
    const std::string message = "cannot take " + Show(SizesOf(slice)) + " from " +
                                Show(slice.getStarts()) + " out of " +
                                Show(SizesOf(slice.getInput()));
    for (auto [whole, size, start, stride] : llvm::zip(SizesOf(slice.getInput()), SizesOf(slice),
                                                       slice.getStarts(), slice.getStrides())) {
      const Size last = start + (size - 1) * stride;
      RequireUnlessEmpty(size, stride > 0 ? start : last, message);
      RequireUnlessEmpty(size, whole - 1 - (stride > 0 ? last : start), message);
    }
  }

  void CheckRule(PadOp pad) {
    for (const Size amount : Join(pad.getLow(), pad.getHigh()))
      Require(amount, "a padding is negative: " + amount.ToString());
  }

  void CheckRule(SortOp sort) {
    const Size length = SizesOf(sort.getKeys()[0])[sort.getDim()];
    const Size count = SizesOf(sort)[sort.getDim()];
    Require(length - count, "cannot take " + count.ToString() + " out of " + length.ToString());
    Require(INT32_MAX - length, "cannot sort 2^31 elements or more");
  }

  void CheckWindows(auto op) {
    const SizesRef whole = SizesOf(op->getOperand(0)), places = SizesOf(op.getIndices()[0]);
    for (auto [size, dim] : llvm::zip(whole, op.getWindow())) {
      RequireUnlessEmpty(Product(places), size - (dim == kNoDim ? 1 : places[dim]),
                         "cannot fit windows out of " + Show(places) + " into " + Show(whole));
    }
  }

  mlir::Operation* op_ = nullptr;
  llvm::SetVector<int64_t> checked_;
};

}  // namespace

void AddSizeChecks(mlir::Block& block) { Checker().Check(block); }

}  // namespace modelc::graph
