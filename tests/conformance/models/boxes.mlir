// With sm_90a+tma, its kernel takes tensor maps.
func.func @main(%x: tensor<16x64xbf16>, %w: tensor<64x16xbf16>) -> tensor<16x16xbf16> {
  %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
      : (tensor<16x64xbf16>, tensor<64x16xbf16>) -> tensor<16x16xbf16>
  return %y : tensor<16x16xbf16>
}
