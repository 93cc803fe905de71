// The graph dialect's structural ops. They are defined on indices, so their operands and results
// may have any layouts.

include "dialects/graph/attention_ops.td"
include "dialects/graph/base.td"
include "dialects/graph/collective_ops.td"
include "dialects/graph/elementwise_ops.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"

def Graph_ConstantOp : Graph_PrimitiveOp<"constant", [ConstantLike]> {
  let summary = "A tensor known at compile time";
  let description = [{
    `value` holds the elements as they lie in memory, so with a layout it has the physical shape.
    Large values are resource blobs.
  }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "attr-dict custom<ConstantValue>($value, type($result))";
  let hasFolder = 1;
}

def Graph_IotaOp : Graph_PrimitiveOp<"iota"> {
  let summary = "Each element is its own index along `dim`";
  let arguments = (ins I64Attr:$dim);
  let results = (outs Graph_NumberTensor:$result);
  let assemblyFormat = "`along` $dim attr-dict `:` type($result)";
}

def Graph_SizeOp : Graph_PrimitiveOp<"size"> {
  let summary = "The value that a size has in this run";
  let arguments = (ins Graph_SizeAttr:$size);
  let results = (outs Graph_TensorOf<[I64], "i64">:$result);
  let assemblyFormat = "$size attr-dict `:` type($result)";
  let hasFolder = 1;
}

def Graph_DefineSizeOp : Graph_Op<"define_size", [MemoryEffects<[MemWrite]>]> {
  let summary = "Gives a computed symbol its value, for the rest of the block";
  let description = "The run fails if the value is outside the symbol's bounds.";
  let arguments = (ins 0DTensorOf<[I64]>:$value, Graph_SizeAttr:$symbol);
  let assemblyFormat = "$symbol `=` $value attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def Graph_RequireOp : Graph_Op<"require", [MemoryEffects<[MemWrite]>]> {
  let summary = "Fails the run with `message` if `size` is negative";
  let description = [{
    Other ops of its block may be valid only if it holds, so a run checks it as soon as its symbols
    have values.
  }];
  let arguments = (ins Graph_SizeAttr:$size, StrAttr:$message);
  let assemblyFormat = "$size `,` $message attr-dict";
}

def Graph_SeedOp : Graph_Op<"seed", [Pure]> {
  let summary = "The seed that the caller has set for random operators";
  let results = (outs 0DTensorOf<[UI64]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

class Graph_MoveOp<string mnemonic, dag attributes, string syntax>
    : Graph_PrimitiveOp<mnemonic, [SameOperandsAndResultElementType]> {
  let arguments = !con((ins Graph_Tensor:$input), attributes);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$input " # syntax # " attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
}

def Graph_BroadcastOp : Graph_MoveOp<"broadcast", (ins DenseI64ArrayAttr:$dims), "`dims` $dims"> {
  let summary = "Input dimension i becomes result dimension dims[i]; size 1 may grow";
}

def Graph_ReshapeOp : Graph_MoveOp<"reshape", (ins), ""> {
  let summary = "The same elements in row-major order of their indices";
}

def Graph_TransposeOp
    : Graph_MoveOp<"transpose", (ins DenseI64ArrayAttr:$permutation), "`dims` $permutation"> {
  let summary = "Result dimension i is input dimension permutation[i]";
}

def Graph_SliceOp : Graph_MoveOp<"slice", (ins Graph_SizesAttr:$starts, DenseI64ArrayAttr:$strides),
                                 "`from` $starts `by` $strides"> {
  let summary = "result[i] = input[starts + i * strides]; a negative stride reverses";
}

def Graph_RelayoutOp : Graph_MoveOp<"relayout", (ins), ""> {
  let summary = "The same tensor in another layout";
}

def Graph_BarrierOp : Graph_PrimitiveOp<"barrier", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Its input, but graph-simplify merges nothing across it, and then removes it";
  let arguments = (ins Graph_Tensor:$input);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def Graph_PadOp : Graph_PrimitiveOp<"pad", [SameOperandsAndResultElementType,
    TypesMatchWith<"the value is a scalar", "input", "value", "::modelc::graph::ScalarLike($_self)">]> {
  let summary = "Surrounds the input with `value`";
  let arguments = (ins Graph_Tensor:$input, Graph_Tensor:$value,
                       Graph_SizesAttr:$low, Graph_SizesAttr:$high);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = [{
    $input `with` $value `low` $low `high` $high attr-dict `:` type($input) `->` type($result)
  }];
  let hasFolder = 1;
}

def Graph_ConcatOp : Graph_PrimitiveOp<"concat", [SameOperandsAndResultElementType]> {
  let summary = "Joins tensors along `dim`";
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, I64Attr:$dim);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$inputs `along` $dim attr-dict `:` type($inputs) `->` type($result)";
  let hasFolder = 1;
}

def Graph_GatherOp : Graph_PrimitiveOp<"gather", [AllElementTypesMatch<["input", "result"]>]> {
  let summary = "Reads windows of the input at computed places";
  let description = [{
    Each input dimension has a subscript: a start, a result dimension, their sum, or 0. A start comes
    from a tensor of the result's shape, and is clamped so that the window fits. With `%ids`
    broadcast over the rows, this looks rows up:

        graph.gather %table[%ids, d1] : tensor<100x8xf32>, tensor<5x8xi64> -> tensor<5x8xf32>

    `indexed` lists the input dimensions that have a start. `window` holds the result dimension of
    each input dimension, or `kNoDim`.
  }];
  let arguments = (ins Graph_Tensor:$input, Variadic<Graph_IntegerTensor>:$indices,
                       DenseI64ArrayAttr:$indexed, DenseI64ArrayAttr:$window);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = [{
    $input `` custom<Subscripts>($indices, $indexed, $window) attr-dict
    `:` type($input) `,` type($indices) `->` type($result)
  }];
}

def Graph_ScatterOp : Graph_PrimitiveOp<"scatter", [AttrSizedOperandSegments, IsolatedFromAbove]> {
  let summary = "Combines windows of updates into the inputs, at computed places";
  let description = [{
    The subscripts are as for `gather`, in terms of the updates' dimensions, except that an update
    whose window does not fit is left out. The combiner takes n elements of the inputs, then n of the
    updates. Updates of one place are applied in an order that is the back end's choice, but fixed.
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, Variadic<Graph_Tensor>:$updates,
                       Variadic<Graph_IntegerTensor>:$indices,
                       DenseI64ArrayAttr:$indexed, DenseI64ArrayAttr:$window);
  let results = (outs Variadic<Graph_Tensor>:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $inputs `at` custom<Subscripts>($indices, $indexed, $window) `with` $updates attr-dict
    `:` `(` type($inputs) `)` `(` type($indices) `)` `(` type($updates) `)` `->` type($results)
    `by` custom<Combiner>($combiner, ref(type($inputs)))
  }];
  let hasRegionVerifier = 1;
}

def Graph_SortOp : Graph_PrimitiveOp<"sort", [IsolatedFromAbove]> {
  let summary = "The positions along `dim` of the first elements in stable sorted order";
  let description = [{
    The comparator takes the n keys of one element, then those of another, and yields whether the
    first comes before the second. The result may be shorter than the keys along `dim`.
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$keys, I64Attr:$dim);
  let results = (outs Graph_TensorOf<[I32], "i32">:$result);
  let regions = (region SizedRegion<1>:$comparator);
  let assemblyFormat = [{
    $keys `along` $dim attr-dict `:` type($keys) `->` type($result) `by` $comparator
  }];
  let hasRegionVerifier = 1;
}

class Graph_ReductionOp<string mnemonic, dag attributes, string syntax>
    : Graph_PrimitiveOp<mnemonic, [SameVariadicOperandSize, IsolatedFromAbove]> {
  let description = [{
    The combiner takes n accumulators, then n elements, all scalars, and yields n accumulators. It
    must be associative and commutative with `inits` as its identity, since the order is the back
    end's choice. A combiner of one binary op prints as that op's name.
  }];
  let arguments = !con((ins Variadic<Graph_Tensor>:$inputs, Variadic<Graph_Tensor>:$inits),
                       attributes);
  let results = (outs Variadic<Graph_Tensor>:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = "$inputs `from` $inits " # syntax # [{
    attr-dict `:` type($inputs) `->` type($results)
    `by` custom<Combiner>($combiner, ref(type($inputs)), type($inits))
  }];
  let hasRegionVerifier = 1;
}

def Graph_ReduceOp : Graph_ReductionOp<"reduce", (ins DenseI64ArrayAttr:$dims), "`over` $dims"> {
  let summary = "Combines the elements along `dims`, which increase";
}

def Graph_ReduceWindowOp : Graph_ReductionOp<"reduce_window",
    (ins DenseI64ArrayAttr:$window, DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
         DenseI64ArrayAttr:$low, DenseI64ArrayAttr:$high),
    "`window` $window `strides` $strides `dilations` $dilations `low` $low `high` $high"> {
  let summary = "Combines the elements of each window; padding takes no part";
}

// Unlike the others, a scan keeps its terms in order, so its combiner need not be commutative.
def Graph_ScanOp : Graph_ReductionOp<"scan", (ins I64Attr:$dim), "`along` $dim"> {
  let summary = "Combines each element with all those before it along `dim`";
}

class Graph_ContractionOp<string mnemonic, dag arguments_> : Graph_PrimitiveOp<mnemonic> {
  let description = [{
    Sums in any order. Products with padding may be left out. f16 and bf16 are summed in f32, which
    may also be their result's type. A target's precision may round f32 operands, unless the op is
    marked `highest`. The operands have one element type, except that graph-narrow-integers pairs i8
    with ui8 or i16, for a target that asks for it. The result is then i32.
  }];
  let arguments = !con(arguments_, (ins UnitAttr:$highest));
  let results = (outs Graph_NumberTensor:$result);
  let hasVerifier = 1;
}

def Graph_DotOp : Graph_ContractionOp<"dot", (ins Graph_NumberTensor:$lhs, Graph_NumberTensor:$rhs,
    DenseI64ArrayAttr:$lhs_batch, DenseI64ArrayAttr:$rhs_batch,
    DenseI64ArrayAttr:$lhs_contracting, DenseI64ArrayAttr:$rhs_contracting)> {
  let summary = "A general product. The result's dimensions are batch, lhs's free, then rhs's free";
  let assemblyFormat = [{
    $lhs `,` $rhs `batch` $lhs_batch `x` $rhs_batch
    `contract` $lhs_contracting `x` $rhs_contracting (`highest` $highest^)?
    attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let extraClassDeclaration = [{
    Shape getLhsFree();
    Shape getRhsFree();
  }];
}

def Graph_ConvOp : Graph_ContractionOp<"conv",
    (ins Graph_NumberTensor:$input, Graph_NumberTensor:$kernel,
         DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
         DenseI64ArrayAttr:$low, DenseI64ArrayAttr:$high, DefaultValuedAttr<I64Attr, "1">:$groups)> {
  let summary = "Correlates [N, C, spatial...], padded with zeros, with [O, C / groups, spatial...]";
  let assemblyFormat = [{
    $input `,` $kernel `strides` $strides `dilations` $dilations `low` $low `high` $high
    (`groups` $groups^)? (`highest` $highest^)?
    attr-dict `:` type($input) `,` type($kernel) `->` type($result)
  }];
}

class Graph_TilesOp<string mnemonic, dag attributes, string syntax>
    : Graph_PrimitiveOp<mnemonic, [SameOperandsAndResultElementType]> {
  let arguments = !con((ins Graph_TensorOf<[F32], "f32">:$input, F64ElementsAttr:$matrix),
                       attributes);
  let results = (outs Graph_TensorOf<[F32], "f32">:$result);
  let assemblyFormat = "$input " # syntax # [{
    `by` $matrix attr-dict `:` type($input) `->` type($result)
  }];
}

def Graph_ToTilesOp : Graph_TilesOp<"to_tiles",
    (ins I64Attr:$step, DenseI64ArrayAttr:$low, DenseI64ArrayAttr:$counts),
    "`step` $step `low` $low `counts` $counts"> {
  let summary = "matrix · window · matrixᵀ, for square windows of [N, H, W, C], padded with zeros";
  let description = [{
    With a P×K matrix, the windows are K×K and the result is [P·P, N·counts[0]·counts[1], C].
    Products with the matrix's zeros are left out. Only graph-use-winograd makes this op.
  }];
}

def Graph_FromTilesOp : Graph_TilesOp<"from_tiles", (ins), ""> {
  let summary = "matrix · tile · matrixᵀ, for the tiles of [P·P, tiles, C], laid side by side";
  let description = [{
    With a K×P matrix, each tile gives a K×K block of the [N, H, W, C] result. The last blocks may
    be cut short. Products with the matrix's zeros are left out.
  }];
}

def Graph_SolverOp : Graph_PrimitiveOp<"solver"> {
  let summary = "A routine of dense linear algebra, applied to each matrix of a batch";
  let description = [{
    The first dimension of every operand and result is the batch. A complex tensor is two operands
    or results. dialects/graph/solvers.h lists the routines with their operands, results and options.
  }];
  let arguments = (ins StrAttr:$routine, Variadic<Graph_Tensor>:$inputs, DictionaryAttr:$options);
  let results = (outs Variadic<Graph_Tensor>:$results);
  let assemblyFormat = [{
    $routine `(` $inputs `)` `with` $options attr-dict `:` functional-type($inputs, $results)
  }];
}

def Graph_FftOp : Graph_PrimitiveOp<"fft", [SameOperandsAndResultElementType]> {
  let summary = "The discrete Fourier transform of `length` points along `dim`";
  let description = [{
    A complex tensor is its real and its imaginary part. With n for `length`, element k of the
    spectrum is the sum of signal[j] · e^(-2πi·j·k/n). The `inverse` has the other sign in the
    exponent, and divides by n.

    The signal may be real, and is then one tensor. Its spectrum has only the first n/2 + 1
    elements, of which the others would be conjugates. The inverse then ignores the imaginary parts
    of those that would be their own conjugates.

    graph-expand-ffts leaves only the transforms that the target has a kernel for.
  }];
  let arguments = (ins Variadic<Graph_TensorOf<[F32, F64], "f32 or f64">>:$inputs, I64Attr:$dim,
                       I64Attr:$length, UnitAttr:$inverse);
  let results = (outs Variadic<Graph_TensorOf<[F32, F64], "f32 or f64">>:$results);
  let assemblyFormat = [{
    $inputs `along` $dim `length` $length (`inverse` $inverse^)? attr-dict
    `:` type($inputs) `->` type($results)
  }];
  let extraClassDeclaration = [{
    bool hasRealSignal() { return getNumOperands() == 1 || getNumResults() == 1; }
  }];
}

def Graph_AssertOp : Graph_Op<"assert", [MemoryEffects<[MemWrite]>]> {
  let summary = "Fails the run with `message` unless every element is true";
  let arguments = (ins Graph_BoolTensor:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict `:` type($condition)";
}

// Defining a symbol counts as an effect, since no use shows that the symbol is needed.
defvar Graph_MayDefineSymbols = [RecursiveMemoryEffects,
                                 DeclareOpInterfaceMethods<MemoryEffectsOpInterface>];

def Graph_WhileOp : Graph_Op<"while", Graph_MayDefineSymbols> {
  let summary = "Replaces the state with what `body` yields, as long as `condition` yields true";
  let description = [{
    Both regions take the state, and may use values from outside. Where a dimension of the state is
    a computed symbol and that of its initial value is some other size, the loop defines the symbol:
    in each turn, and afterwards, it is the size that the state then has.
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$initial);
  let results = (outs Variadic<Graph_Tensor>:$results);
  let regions = (region SizedRegion<1>:$condition, SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` $initial `)` attr-dict `:` functional-type($initial, $results) $condition `do` $body
  }];
  let hasRegionVerifier = 1;
}

def Graph_ForOp : Graph_Op<"for", [RecursiveMemoryEffects]> {
  let summary = "Replaces the state with what `body` yields, a known number of times";
  let description = [{
    The first inputs are the state, one for each result. The rest are only read. The body has an
    argument for each input, and may use values from outside.

    An argument that lacks its input's first dimension is a *part*, and that input is a *stack*. In
    turn t, the part of input i is the one at `starts[i] + t * steps[i]`. What the body yields for a
    stack replaces only that part. This adds each row of %xs to a sum, and stacks the sums in %ys:

        graph.for 3 (%zero, %ys, %xs) from [0, 0, 0] by [0, 1, 1] : ... {
        ^bb0(%sum: tensor<8xf32>, %y: tensor<8xf32>, %x: tensor<8xf32>):
          %next = graph.add %sum, %x : tensor<8xf32>
          graph.yield %next, %next : tensor<8xf32>, tensor<8xf32>
        }
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$turns, Variadic<Graph_Tensor>:$inputs,
                       DenseI64ArrayAttr:$starts, DenseI64ArrayAttr:$steps);
  let results = (outs Variadic<Graph_Tensor>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $turns `(` $inputs `)` `from` $starts `by` $steps attr-dict
    `:` functional-type($inputs, $results) $body
  }];
  let hasRegionVerifier = 1;
}

def Graph_CaseOp : Graph_Op<"case", Graph_MayDefineSymbols> {
  let summary = "Runs the branch of this number, or the last if there is none";
  let description = [{
    Each branch takes the `initial` values, and may use values from outside. The first results have
    the types of those values, and can take over their memory. Where the branches yield different
    sizes, a result has a computed symbol, which this op defines.
  }];
  let arguments = (ins 0DTensorOf<[I32]>:$index, Variadic<Graph_Tensor>:$initial);
  let results = (outs Variadic<Graph_Tensor>:$results);
  let regions = (region VariadicRegion<SizedRegion<1>>:$branches);
  let assemblyFormat = [{
    `(` $index (`,` $initial^)? `)` attr-dict `:` functional-type(operands, $results) $branches
  }];
  let hasRegionVerifier = 1;
}

def Graph_FusionOp : Graph_Op<"fusion", [IsolatedFromAbove, RecursiveMemoryEffects]> {
  let summary = "Ops that become one kernel";
  let description = [{
    The last op of the body is the root, whose results are yielded first. A further result has its
    elements at the same places in memory as the root's first, or else is a *summary*: the result
    of a reduce in the epilogue of a contraction. `refusal` says why the root was not fused into its
    users.

    The body of a `bundle` is other fusions, its *parts*, and views. They share one launch, and run
    side by side. Only a *prelude*, whose results the bundle does not yield, is read by other parts.

    The body of a `control` fusion is one loop or branch of fusions. Its first argument and result
    are the *resume word*, which only a kernel with fuel uses. That starts from the beginning if the
    word is 0. If it leaves anything else, it has stopped early, and must be launched again on the
    same memory to go on.
  }];
  let arguments = (ins Graph_FusionKind:$kind, Variadic<Graph_Tensor>:$inputs,
                       OptionalAttr<StrAttr>:$refusal);
  let results = (outs Variadic<Graph_Tensor>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $kind `(` $inputs `)` (`refusal` $refusal^)? attr-dict `:` functional-type($inputs, $results)
    $body
  }];
  let hasRegionVerifier = 1;
}

def Graph_YieldOp : Graph_Op<"yield", [Pure, Terminator]> {
  let summary = "Ends a region with its results";
  let arguments = (ins Variadic<Graph_Tensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}
