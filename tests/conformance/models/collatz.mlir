// Follows the Collatz sequence from %start to 1. Gives the count of steps, and %totals plus every
// number on the way. The trip count and the branches depend on the input.
func.func @main(%start: tensor<i32>, %totals: tensor<300xi32>) -> (tensor<i32>, tensor<300xi32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %two = stablehlo.constant dense<2> : tensor<i32>
  %three = stablehlo.constant dense<3> : tensor<i32>
  %end:3 = stablehlo.while(%n = %start, %steps = %zero, %sums = %totals)
      : tensor<i32>, tensor<i32>, tensor<300xi32>
  cond {
    %more = stablehlo.compare GT, %n, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %parity = stablehlo.remainder %n, %two : tensor<i32>
    %next = "stablehlo.case"(%parity) ({
      %half = stablehlo.divide %n, %two : tensor<i32>
      stablehlo.return %half : tensor<i32>
    }, {
      %triple = stablehlo.multiply %n, %three : tensor<i32>
      %grown = stablehlo.add %triple, %one : tensor<i32>
      stablehlo.return %grown : tensor<i32>
    }) : (tensor<i32>) -> tensor<i32>
    %counted = stablehlo.add %steps, %one : tensor<i32>
    %spread = stablehlo.broadcast_in_dim %n, dims = [] : (tensor<i32>) -> tensor<300xi32>
    %added = stablehlo.add %sums, %spread : tensor<300xi32>
    stablehlo.return %next, %counted, %added : tensor<i32>, tensor<i32>, tensor<300xi32>
  }
  return %end#1, %end#2 : tensor<i32>, tensor<300xi32>
}
