// The graph dialect's types, attributes and interfaces.

#ifndef MODELC_DIALECTS_GRAPH_BASE_TD
#define MODELC_DIALECTS_GRAPH_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Graph_Dialect : Dialect {
  let name = "graph";
  let cppNamespace = "::modelc::graph";
  let summary = "Tensor programs";
  let description = [{
    A small closed set of primitives that every frontend expands into and every back end
    implements. Each op has a defined result for every input. Signless integers are signed.
    A dimension is a Size, which may be open: see size.h.
  }];
  let extraClassDeclaration = [{
    int64_t computed_symbols = 0;  // How many FreshSymbol has made.
  }];
  let hasConstantMaterializer = 1;
  let useDefaultAttributePrinterParser = 1;
}

def Graph_Integer : AnyTypeOf<[I8, I16, I32, I64, UI8, UI16, UI32, UI64], "integer">;
def Graph_Float : AnyTypeOf<[F16, BF16, F32, F64], "float">;

class Graph_TensorOf<list<Type> elements, string what> : Type<
    StaticShapeTensorOf<elements>.predicate, "a static tensor of " # what,
    "::mlir::RankedTensorType">;

def Graph_Tensor : Graph_TensorOf<[I1, Graph_Integer, Graph_Float], "bools, integers or floats">;
def Graph_BoolTensor : Graph_TensorOf<[I1], "bools">;
def Graph_BitsTensor : Graph_TensorOf<[I1, Graph_Integer], "bools or integers">;
def Graph_IntegerTensor : Graph_TensorOf<[Graph_Integer], "integers">;
def Graph_FloatTensor : Graph_TensorOf<[Graph_Float], "floats">;
def Graph_NumberTensor : Graph_TensorOf<[Graph_Integer, Graph_Float], "integers or floats">;

def Graph_SizeAttr : TypedSignlessIntegerAttrBase<I64, "::modelc::Size", "size"> {
  let convertFromStorage = "::modelc::Size::Decode($_self.getInt())";
  let constBuilderCall = "$_builder.getI64IntegerAttr($0.encoded())";
}

def Graph_SizesAttr : DenseArrayAttrBase<"DenseI64ArrayAttr", "int64_t", "i64"> {
  let returnType = "::modelc::SizesRef";
  let convertFromStorage = "::modelc::SizesRef($_self.asArrayRef())";
  let constBuilderCall = "$_builder.getDenseI64ArrayAttr($0.encoded())";
}

def Graph_LayoutAttr : AttrDef<Graph_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "Where a tensor's elements lie in memory";
  let description = [{
    A tensor type's encoding. It lists every dimension from major to minor, then the tiles.
    `#graph.layout<d0, d2, d3, d1>` stores an NCHW tensor channels-last, and
    `#graph.layout<d1, d0, d1:16>` stores a K×N matrix as [⌈N/16⌉][K][16]. The padding of a last
    tile holds unspecified values. A type with no encoding is row-major.
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$order,
                        ArrayRefParameter<"int64_t">:$tiled_dims,
                        ArrayRefParameter<"int64_t">:$tile_sizes);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

let cppNamespace = "::modelc::graph" in {

def Graph_Predicate : I32EnumAttr<"Predicate", "comparison", [
  I32EnumAttrCase<"kEq", 0, "eq">, I32EnumAttrCase<"kNe", 1, "ne">,
  I32EnumAttrCase<"kLt", 2, "lt">, I32EnumAttrCase<"kLe", 3, "le">,
  I32EnumAttrCase<"kGt", 4, "gt">, I32EnumAttrCase<"kGe", 5, "ge">,
]> { let cppNamespace = "::modelc::graph"; }

def Graph_FusionKind : I32EnumAttr<"FusionKind", "the emitter of a fusion", [
  I32EnumAttrCase<"kLoop", 0, "loop">, I32EnumAttrCase<"kReduction", 1, "reduction">,
  I32EnumAttrCase<"kTranspose", 2, "transpose">, I32EnumAttrCase<"kContraction", 3, "contraction">,
  I32EnumAttrCase<"kScan", 4, "scan">, I32EnumAttrCase<"kScatter", 5, "scatter">,
  I32EnumAttrCase<"kSort", 6, "sort">, I32EnumAttrCase<"kAttention", 7, "attention">,
  I32EnumAttrCase<"kTiles", 8, "tiles">, I32EnumAttrCase<"kBundle", 9, "bundle">,
  I32EnumAttrCase<"kSolver", 10, "solver">, I32EnumAttrCase<"kFft", 11, "fft">,
  I32EnumAttrCase<"kControl", 12, "control">,
]> { let cppNamespace = "::modelc::graph"; }

// The numbers are those of the artifact.
def Graph_CollectiveKind : I32EnumAttr<"CollectiveKind", "what devices exchange", [
  I32EnumAttrCase<"kAllReduce", 0, "all_reduce">,
  I32EnumAttrCase<"kReduceScatter", 1, "reduce_scatter">,
  I32EnumAttrCase<"kAllGather", 2, "all_gather">, I32EnumAttrCase<"kAllToAll", 3, "all_to_all">,
  I32EnumAttrCase<"kPermute", 4, "permute">,
]> { let cppNamespace = "::modelc::graph"; }

}

def Graph_Primitive : OpInterface<"Primitive"> {
  let cppNamespace = "::modelc::graph";
  let description = [{
    An op whose results share one shape, which the builder and verifier derive. Only attention, its
    gradient and the solvers have further results of other shapes.
  }];
  let methods = [
    InterfaceMethod<"Checks the operands and attributes, and returns the results' shape.",
                    "::mlir::FailureOr<::modelc::Sizes>", "inferShape">,
  ];
  let verify = [{ return ::modelc::graph::VerifyPrimitive($_op); }];
}

def Graph_Elementwise : OpInterface<"Elementwise"> {
  let cppNamespace = "::modelc::graph";
  let description = "An op applied at each index. Operands and result share shape and layout.";
  let methods = [InterfaceMethod<"", "::modelc::graph::Opcode", "getOpcode">];
}

class Graph_Op<string mnemonic, list<Trait> traits = []> : Op<Graph_Dialect, mnemonic, traits>;

class Graph_PrimitiveOp<string mnemonic, list<Trait> traits = []>
    : Graph_Op<mnemonic, traits # [Pure, DeclareOpInterfaceMethods<Graph_Primitive>]>;

#endif  // MODELC_DIALECTS_GRAPH_BASE_TD
