// Sums whose bits would change with their order: a long reduction, and a scatter that collides.
func.func @main(%values: tensor<4096xf32>, %bins: tensor<4096x1xi32>) -> (tensor<f32>, tensor<7xf32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %zeros = stablehlo.constant dense<0.0> : tensor<7xf32>
  %total = stablehlo.reduce(%values init: %zero) applies stablehlo.add across dimensions = [0]
      : (tensor<4096xf32>, tensor<f32>) -> tensor<f32>
  %binned = "stablehlo.scatter"(%zeros, %bins, %values) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0],
      scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
      : (tensor<7xf32>, tensor<4096x1xi32>, tensor<4096xf32>) -> tensor<7xf32>
  return %total, %binned : tensor<f32>, tensor<7xf32>
}
