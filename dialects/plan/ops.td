include "dialects/graph/base.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::modelc::plan";
  let summary = "What the runtime does, step by step";
  let description = [{
    Kernels, and one program that launches them on buffers whose places are all decided, as far
    as open sizes allow. It says all that the artifact's manifest will.
  }];
  let dependentDialects = ["::modelc::graph::GraphDialect"];
  let useDefaultTypePrinterParser = 1;
}

def Plan_Buffer : TypeDef<Plan_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "A number of bytes on the device";
  let description = "The number is a Size, which may be open.";
  let parameters = (ins "int64_t":$encoded_bytes);
  let assemblyFormat = "`<` $encoded_bytes `>`";
}

class Plan_Op<string mnemonic, list<Trait> traits = []> : Op<Plan_Dialect, mnemonic, traits>;

def Plan_KernelOp : Plan_Op<"kernel", [IsolatedFromAbove, Symbol, HasParent<"::mlir::ModuleOp">]> {
  let summary = "The body of a fusion, shared by all fusions that compute the same";
  let description = [{
    The body says what the kernel computes, and `schedule` says how: it has a value for each of the
    choices that the target's emitter offers. Before plan-choose-schedules, it holds only the
    choices that are pinned.

    A `guarded` kernel does nothing unless its last argument, a bool, is true.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Graph_FusionKind:$kind,
                       OptionalAttr<DictionaryAttr>:$schedule, UnitAttr:$guarded);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $sym_name $kind (`guarded` $guarded^)? (`schedule` $schedule^)? attr-dict-with-keyword $body
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::Block& getBlock() { return getBody().front(); }
    ::mlir::Operation* getRoot() { return getBlock().back().getPrevNode(); }
    ::mlir::OperandRange getYielded() { return getBlock().back().getOperands(); }
  }];
}

def Plan_ProgramOp : Plan_Op<"program", [IsolatedFromAbove, NoTerminator, SingleBlock,
                                         HasParent<"::mlir::ModuleOp">]> {
  let summary = "The steps of one run, in order, and the size of their arena";
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$arena_bytes);
  let regions = (region SizedRegion<1>:$steps);
  let assemblyFormat = "`arena` $arena_bytes attr-dict-with-keyword $steps";
}

class Plan_StepOp<string mnemonic, list<Trait> traits = []>
    : Plan_Op<mnemonic, traits # [ParentOneOf<["ProgramOp", "WhileOp", "ForOp", "CaseOp"]>]>;

class Plan_PortOp<string mnemonic, dag more, string syntax>
    : Plan_Op<mnemonic, [InferTypeOpAdaptor, HasParent<"ProgramOp">]> {
  let summary = "The caller's next " # mnemonic # ", which is row-major";
  let description = "If it is `complex`, its last dimension holds the real and the imaginary part.";
  let arguments = !con((ins StrAttr:$name, TypeAttrOf<Graph_Tensor>:$tensor, UnitAttr:$complex), more);
  let results = (outs Plan_Buffer:$result);
  let assemblyFormat = "$name (`complex` $complex^)? " # syntax # " attr-dict `:` $tensor";
}

// The caller may give a donated input and its output the same memory.
def Plan_InputOp : Plan_PortOp<"input", (ins OptionalAttr<I64Attr>:$donated_to),
                               "(`donated_to` $donated_to^)?">;
def Plan_OutputOp : Plan_PortOp<"output", (ins), "">;

def Plan_WeightsOp : Plan_StepOp<"weights", [InferTypeOpAdaptor]> {
  let summary = "Read-only bytes stored in the artifact";
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Plan_Buffer:$result);
  let assemblyFormat = "attr-dict $value";
}

def Plan_SliceOp : Plan_StepOp<"slice"> {
  let summary = "A part of the arena";
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$offset);
  let results = (outs Plan_Buffer:$result);
  let assemblyFormat = "`at` $offset attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Plan_BlockOp : Plan_Op<"block", [HasParent<"ProgramOp">]> {
  let summary = "A temporary of open size";
  let description = [{
    It lies above the arena's slices, and above the blocks that it names. If computed symbols decide
    its size, it is `late` instead, and has memory only from a plan.place to a plan.release.
  }];
  let arguments = (ins Variadic<Plan_Buffer>:$above, UnitAttr:$late);
  let results = (outs Plan_Buffer:$result);
  let assemblyFormat = [{
    (`late` $late^)? (`above` `(` $above^ `:` type($above) `)`)? attr-dict
    `:` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Plan_ViewOp : Plan_StepOp<"view"> {
  let summary = "The same buffer, under another size that is equal when a step uses it";
  let arguments = (ins Plan_Buffer:$source);
  let results = (outs Plan_Buffer:$result);
  let assemblyFormat = "$source attr-dict `:` functional-type($source, $result)";
}

def Plan_PartOp : Plan_Op<"part", [HasParent<"ForOp">]> {
  let summary = "The bytes of a buffer from `offset + turn * stride` on, in each turn of its loop";
  let arguments = (ins Plan_Buffer:$whole, Graph_SizeAttr:$offset, Graph_SizeAttr:$stride);
  let results = (outs Plan_Buffer:$result);
  let assemblyFormat = [{
    $whole `at` $offset `by` $stride attr-dict `:` functional-type($whole, $result)
  }];
  let hasVerifier = 1;
}

def Plan_LaunchOp : Plan_StepOp<"launch", [AttrSizedOperandSegments,
                                           DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel. An output may also be an input, if the kernel works in place";
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Plan_Buffer>:$inputs,
                       Variadic<Plan_Buffer>:$outputs, OptionalAttr<StrAttr>:$refusal);
  let assemblyFormat = [{
    $kernel `(` $inputs `)` `into` `(` $outputs `)` (`refusal` $refusal^)? attr-dict
    `:` functional-type($inputs, $outputs)
  }];
}

def Plan_CopyOp : Plan_StepOp<"copy", [SameTypeOperands]> {
  let summary = "Copies one buffer to another, unless they turn out to be the same";
  let arguments = (ins Plan_Buffer:$source, Plan_Buffer:$destination);
  let assemblyFormat = "$source `to` $destination attr-dict `:` qualified(type($source))";
}

def Plan_DeviceIdOp : Plan_StepOp<"device_id"> {
  let summary = "Writes the number of the device, as a u32";
  let arguments = (ins Plan_Buffer:$destination);
  let assemblyFormat = "`into` $destination attr-dict `:` qualified(type($destination))";
}

def Plan_SeedOp : Plan_StepOp<"seed"> {
  let summary = "Writes the run's seed, as a u64";
  let arguments = (ins Plan_Buffer:$destination);
  let assemblyFormat = "`into` $destination attr-dict `:` qualified(type($destination))";
}

def Plan_RequireOp : Plan_StepOp<"require"> {
  let summary = "Fails the run with `message` if `size` is negative";
  let arguments = (ins Graph_SizeAttr:$size, StrAttr:$message);
  let assemblyFormat = "$size `,` $message attr-dict";
}

def Plan_DefineOp : Plan_StepOp<"define"> {
  let summary = "Waits for the device, and gives a computed symbol the value of an i64";
  let arguments = (ins Graph_SizeAttr:$symbol, Plan_Buffer:$source);
  let assemblyFormat = "$symbol `=` $source attr-dict `:` qualified(type($source))";
}

def Plan_AssignOp : Plan_StepOp<"assign"> {
  let summary = "Evaluates the sizes, and then gives each value to its computed symbol";
  let arguments = (ins Graph_SizesAttr:$symbols, Graph_SizesAttr:$sizes);
  let assemblyFormat = "$symbols `=` $sizes attr-dict";
  let hasVerifier = 1;
}

def Plan_PlaceOp : Plan_StepOp<"place"> {
  let summary = "Finds new memory for a late block or an output, at the size that it has now";
  let arguments = (ins Plan_Buffer:$buffer);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer))";
  let hasVerifier = 1;
}

def Plan_ReleaseOp : Plan_StepOp<"release"> {
  let summary = "Takes a late block's memory back, if it has any";
  let arguments = (ins Plan_Buffer:$block);
  let assemblyFormat = "$block attr-dict `:` qualified(type($block))";
  let hasVerifier = 1;
}

def Plan_MoveOp : Plan_StepOp<"move"> {
  let summary = "One late block gives up its memory, and takes over that of another";
  let arguments = (ins Plan_Buffer:$source, Plan_Buffer:$destination);
  let assemblyFormat = "$source `to` $destination attr-dict `:` type(operands)";
  let hasVerifier = 1;
}

def Plan_StartOp : Plan_StepOp<"start"> {
  let summary = "Copies its sources into the transfer, and starts a collective, as graph.start does";
  let description = "`element` is that of a sum.";
  let arguments = (ins Graph_CollectiveKind:$kind, Variadic<Plan_Buffer>:$sources,
                       Plan_Buffer:$transfer, DenseI64ArrayAttr:$devices, I64Attr:$group_size,
                       OptionalAttr<TypeAttr>:$element);
  let assemblyFormat = [{
    $kind `(` $sources `)` `through` $transfer `among` $devices `by` $group_size (`of` $element^)?
    attr-dict `:` type(operands)
  }];
}

def Plan_FinishOp : Plan_StepOp<"finish"> {
  let summary = "Waits for the collective in a transfer, and copies what it received out of it";
  let arguments = (ins Plan_Buffer:$transfer, Variadic<Plan_Buffer>:$outputs);
  let assemblyFormat = "$transfer `into` `(` $outputs `)` attr-dict `:` type(operands)";
}

def Plan_WhileOp : Plan_StepOp<"while", [NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "Takes the steps of `condition`, and those of `body` if they leave `predicate` true";
  let description = "The predicate is a bool, or the resume word of a control kernel.";
  let arguments = (ins Plan_Buffer:$predicate);
  let regions = (region SizedRegion<1>:$condition, SizedRegion<1>:$body_steps);
  let assemblyFormat = [{
    $predicate `:` qualified(type($predicate)) attr-dict-with-keyword `after` $condition
    `do` $body_steps
  }];
}

def Plan_ForOp : Plan_StepOp<"for", [NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "Takes its steps a number of times, which the executor counts";
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$turns);
  let regions = (region SizedRegion<1>:$steps);
  let assemblyFormat = "$turns attr-dict-with-keyword $steps";
}

def Plan_CaseOp : Plan_StepOp<"case", [NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "Takes the steps of the branch whose number `index` holds, or else of the last";
  let arguments = (ins Plan_Buffer:$index);
  let regions = (region VariadicRegion<SizedRegion<1>>:$branches);
  let assemblyFormat = "$index `:` qualified(type($index)) attr-dict-with-keyword `of` $branches";
}
