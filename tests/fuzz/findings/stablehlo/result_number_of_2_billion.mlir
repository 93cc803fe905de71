func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %y = "stablehlo.negate"(%x#2147483647) : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}
