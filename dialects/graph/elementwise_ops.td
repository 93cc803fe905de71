// The graph dialect's element-wise ops. Integers wrap. f16 and bf16 compute in f32, then round.

#ifndef MODELC_DIALECTS_GRAPH_ELEMENTWISE_OPS_TD
#define MODELC_DIALECTS_GRAPH_ELEMENTWISE_OPS_TD

include "dialects/graph/base.td"

class Graph_ElementwiseOp<string mnemonic, string what, list<Trait> traits>
    : Graph_Op<mnemonic, traits # [Pure, Graph_Primitive, Graph_Elementwise]> {
  let summary = what;
  defvar opcode = !toupper(!substr(mnemonic, 0, 1)) # !substr(mnemonic, 1);
  let extraClassDeclaration =
      "static Opcode getOpcode() { return Opcode::k" # opcode # "; }\n" #
      "::mlir::FailureOr<Sizes> inferShape() { return InferElementwiseShape(*this); }";
}

class Graph_UnaryOp<string mnemonic, Type type, string what>
    : Graph_ElementwiseOp<mnemonic, what, [AllTypesMatch<["input", "result"]>]> {
  let arguments = (ins type:$input);
  let results = (outs type:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

class Graph_BinaryOp<string mnemonic, Type type, string what>
    : Graph_ElementwiseOp<mnemonic, what, [AllTypesMatch<["lhs", "rhs", "result"]>]> {
  let arguments = (ins type:$lhs, type:$rhs);
  let results = (outs type:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($result)";
}

def Graph_NegOp : Graph_UnaryOp<"neg", Graph_NumberTensor, "-x">;
def Graph_AbsOp : Graph_UnaryOp<"abs", Graph_NumberTensor, "|x|">;
def Graph_SignOp : Graph_UnaryOp<"sign", Graph_NumberTensor, "-1 or 1; zeros and NaN stay">;
def Graph_NotOp : Graph_UnaryOp<"not", Graph_BitsTensor, "Flips every bit">;
def Graph_FloorOp : Graph_UnaryOp<"floor", Graph_FloatTensor, "Rounds down">;
def Graph_CeilOp : Graph_UnaryOp<"ceil", Graph_FloatTensor, "Rounds up">;
def Graph_RoundOp : Graph_UnaryOp<"round", Graph_FloatTensor, "Rounds to nearest, ties to even">;
def Graph_SqrtOp : Graph_UnaryOp<"sqrt", Graph_FloatTensor, "Square root">;
def Graph_ExpOp : Graph_UnaryOp<"exp", Graph_FloatTensor, "e^x">;
def Graph_Expm1Op : Graph_UnaryOp<"expm1", Graph_FloatTensor, "e^x - 1">;
def Graph_LogOp : Graph_UnaryOp<"log", Graph_FloatTensor, "Natural logarithm">;
def Graph_Log1pOp : Graph_UnaryOp<"log1p", Graph_FloatTensor, "log(1 + x)">;
def Graph_TanhOp : Graph_UnaryOp<"tanh", Graph_FloatTensor, "Hyperbolic tangent">;
def Graph_LogisticOp : Graph_UnaryOp<"logistic", Graph_FloatTensor, "1 / (1 + e^-x)">;
def Graph_ErfOp : Graph_UnaryOp<"erf", Graph_FloatTensor, "Error function">;
def Graph_SinOp : Graph_UnaryOp<"sin", Graph_FloatTensor, "Sine">;
def Graph_CosOp : Graph_UnaryOp<"cos", Graph_FloatTensor, "Cosine">;

def Graph_AddOp : Graph_BinaryOp<"add", Graph_NumberTensor, "Sum">;
def Graph_SubOp : Graph_BinaryOp<"sub", Graph_NumberTensor, "Difference">;
def Graph_MulOp : Graph_BinaryOp<"mul", Graph_NumberTensor, "Product">;
def Graph_DivOp : Graph_BinaryOp<"div", Graph_NumberTensor,
    "Quotient. Integers round towards zero, and x / 0 has every bit set">;
def Graph_RemOp : Graph_BinaryOp<"rem", Graph_NumberTensor,
    "Remainder with the dividend's sign. For integers, x % 0 is x">;
def Graph_PowOp : Graph_BinaryOp<"pow", Graph_NumberTensor,
    "C's pow. An integer to a negative power is 0, unless it is 1 or -1">;
def Graph_MaxOp : Graph_BinaryOp<"max", Graph_Tensor, "The larger. NaN wins, and -0 < +0">;
def Graph_MinOp : Graph_BinaryOp<"min", Graph_Tensor, "The smaller. NaN wins, and -0 < +0">;
def Graph_AndOp : Graph_BinaryOp<"and", Graph_BitsTensor, "Bitwise and">;
def Graph_OrOp : Graph_BinaryOp<"or", Graph_BitsTensor, "Bitwise or">;
def Graph_XorOp : Graph_BinaryOp<"xor", Graph_BitsTensor, "Bitwise exclusive or">;
def Graph_ShlOp : Graph_BinaryOp<"shl", Graph_IntegerTensor,
    "Shifts left by an unsigned count of any size">;
def Graph_ShrOp : Graph_BinaryOp<"shr", Graph_IntegerTensor,
    "Shifts right by an unsigned count of any size. Signed types shift their sign in">;

def Graph_CompareOp : Graph_ElementwiseOp<"compare", "With a NaN, only `ne` holds", [
    AllTypesMatch<["lhs", "rhs"]>,
    TypesMatchWith<"the result is bools", "lhs", "result", "::modelc::graph::BoolsLike($_self)">]> {
  let arguments = (ins Graph_Predicate:$predicate, Graph_Tensor:$lhs, Graph_Tensor:$rhs);
  let results = (outs Graph_BoolTensor:$result);
  let assemblyFormat = "$predicate $lhs `,` $rhs attr-dict `:` type($lhs)";
}

def Graph_SelectOp : Graph_ElementwiseOp<"select", "condition ? on_true : on_false", [
    AllTypesMatch<["on_true", "on_false", "result"]>,
    TypesMatchWith<"the condition is bools of the result's shape", "result", "condition",
                   "::modelc::graph::BoolsLike($_self)">]> {
  let arguments = (ins Graph_BoolTensor:$condition, Graph_Tensor:$on_true, Graph_Tensor:$on_false);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$condition `,` $on_true `,` $on_false attr-dict `:` type($result)";
  let hasFolder = 1;
}

def Graph_ConvertOp : Graph_ElementwiseOp<"convert", "Changes the element type", []> {
  let description = [{
    To bool is `x != 0`. Between integers it wraps. From a float to an integer it rounds towards
    zero and saturates, and NaN gives 0. To a float it rounds to nearest, ties to even; integers
    reach f16 and bf16 through f64.
  }];
  let arguments = (ins Graph_Tensor:$input);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
}

def Graph_BitcastOp : Graph_ElementwiseOp<"bitcast", "The same bits as another type", []> {
  let arguments = (ins Graph_NumberTensor:$input);
  let results = (outs Graph_NumberTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

#endif  // MODELC_DIALECTS_GRAPH_ELEMENTWISE_OPS_TD
