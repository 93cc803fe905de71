// Two copies, of a tensor so large that a driver maps memory for it alone.
func.func @main(%x: tensor<1048576xi32>) -> (tensor<1048576xi32>, tensor<1048576xi32>) {
  return %x, %x : tensor<1048576xi32>, tensor<1048576xi32>
}
