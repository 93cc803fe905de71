// Ports that no kernel writes: an input of an odd size that is returned twice, an empty one, and a
// constant. One input is not used.
func.func @main(%odd: tensor<37xi8>, %empty: tensor<0xf32>, %unused: tensor<3xf64>)
    -> (tensor<37xi8>, tensor<37xi8>, tensor<0xf32>, tensor<3xi16>) {
  %constant = stablehlo.constant dense<[7, -8, 9]> : tensor<3xi16>
  return %odd, %odd, %empty, %constant : tensor<37xi8>, tensor<37xi8>, tensor<0xf32>, tensor<3xi16>
}
