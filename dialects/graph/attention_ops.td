// Attention and its gradient. Neither has its scores in memory.
//
// The keys are [batch..., K, D] and the values [batch..., K, V]. The queries are
// [batch..., rows..., D], where the rows may be several dimensions, as when heads share their keys.
// The *extras* are further inputs of the scores, such as masks and biases, and are all
// [batch..., rows..., K]. Only graph-fuse-attention makes these ops, for a target that asks for them.
//
// With a mask, `visible` is two i32 tensors of [batch..., rows...]: for each query, a first key and
// the key after a last one. No key outside that range has a score above `hidden_score`.

include "dialects/graph/base.td"

class Graph_AttendingOp<string mnemonic, dag more> : Graph_PrimitiveOp<mnemonic, [
    AttrSizedOperandSegments, IsolatedFromAbove,
    AllElementTypesMatch<["queries", "keys", "values"]>]> {
  let arguments = !con(
      (ins Graph_FloatTensor:$queries, Graph_FloatTensor:$keys, Graph_FloatTensor:$values), more,
      (ins Variadic<Graph_TensorOf<[I32], "i32">>:$visible, Variadic<Graph_Tensor>:$extras,
           OptionalAttr<F64Attr>:$hidden_score, UnitAttr:$highest));
  let hasRegionVerifier = 1;

  string commonSyntax = [{
    (`sees` $visible^ `else` $hidden_score)? `with` `(` $extras `)` (`highest` $highest^)? attr-dict
    `:` functional-type(operands, results) `by` $score
  }];
}

def Graph_AttentionOp : Graph_AttendingOp<"attention", (ins)> {
  let summary = "softmax(score(queries · keysᵀ, extras...)) · values";
  let description = [{
    `score` takes one product and an element of each extra, all scalars. It yields the score, and
    may also yield a factor by which the key's probability is multiplied, as dropout does.

    A key's *share* is exp(score - largest), and its probability is that over the *total* of the
    shares. The `statistics`, if there are any, are each query's largest score and total, in f32.
    They are the log-sum-exp in two parts: as one number, it would lose the total to rounding
    wherever the largest score is huge, as it is when a mask hides every key.
  }];
  let results = (outs Graph_FloatTensor:$output, Variadic<Graph_TensorOf<[F32], "f32">>:$statistics);
  let regions = (region SizedRegion<1>:$score);
  let assemblyFormat = "$queries `,` $keys `,` $values" # commonSyntax;
}

def Graph_AttentionGradientOp : Graph_AttendingOp<"attention_gradient",
    (ins Graph_FloatTensor:$output_gradient, Graph_TensorOf<[F32], "f32">:$largest,
         DenseI64ArrayAttr:$of)> {
  let summary = "The gradients of attention's operands, from scores that it computes again";
  let description = [{
    `score` and `largest` give each key's share, as in graph.attention. For each query and key,
    `terms` takes the product, the share, the element of output_gradient · valuesᵀ and an element of
    each extra. It yields one term for each result.

    `of` lists the operands whose gradients are the first results, in increasing order:

        0, the queries:  terms · keys
        1, the keys:     termsᵀ · queries
        2, the values:   termsᵀ · output_gradient

    Any further result is its terms themselves, as the gradient of a bias is. If there is a
    `visible` range, every term is zero where the share is.
  }];
  let results = (outs Variadic<Graph_FloatTensor>:$results);
  let regions = (region SizedRegion<1>:$score, SizedRegion<1>:$terms);
  let assemblyFormat = [{
    `of` $of `at` $queries `,` $keys `,` $values `given` $output_gradient `largest` $largest
  }] # commonSyntax # "`and` $terms";
}
