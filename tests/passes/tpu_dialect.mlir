// RUN: modelc-opt --split-input-file --verify-diagnostics %s | modelc-opt --split-input-file | FileCheck %s

// CHECK-LABEL: tpu.kernel "product" cores 2 rows 8
// CHECK: tpu.dma in on %{{.*}} hbm 0 at[%{{.*}}] of [1024] digits [array<i64: 1, 1024, 1>]
// CHECK: tpu.push unit %{{.*}} on %{{.*}} rounded
// CHECK: tpu.across max f32 %{{.*}} along lanes
tpu.kernel "product" cores 2 rows 8 vmem 8192 hbm [4096] {
  %in = tpu.vmem at 0 : memref<1024xf32>
  %sums = tpu.vmem at 4096 : memref<1024xf32>
  %0 = tpu.constant 0 : i64
  %8 = tpu.constant 8 : i64
  tpu.dma in on %0 hbm 0 at [%0] of [1024] digits [array<i64: 1, 1024, 1>], %in[%0] [1024] by [1] : memref<1024xf32>
  tpu.wait %0
  tpu.push unit %0 on %0 rounded %8 x %8, %in[%0] [8, 8] by [128, 1] : memref<1024xf32>
  tpu.stream unit %0 on %0 rounded %8, %in[%0] [8, 8] by [128, 1] : memref<1024xf32>
  tpu.pop unit %0 on %0 adds %0, %sums[%0] [8] by [128] : memref<1024xf32>
  tpu.wait %0
  %v = tpu.load %sums[%0] [8, 8] by [128, 1] : memref<1024xf32> -> vector<1024xf32>
  %most = tpu.across max f32 %v along lanes : vector<1024xf32>
  tpu.store transposing %most to %in[%0] [8, 1] by [1, 0] : memref<1024xf32>, vector<1024xf32>
}

// -----

tpu.kernel "k" cores 1 rows 8 vmem 4096 hbm [] {
  // expected-error @+1 {{overflows VMEM: it ends at byte 4608 of 4096}}
  %0 = tpu.vmem at 512 : memref<1024xf32>
}

// -----

tpu.kernel "k" cores 1 rows 16 vmem 0 hbm [] {
  // expected-error @+1 {{in a kernel whose vectors are 16x128}}
  %0 = tpu.iota along rows : vector<1024xi32>
}

// -----

tpu.kernel "k" cores 1 rows 8 vmem 0 hbm [] {
  // expected-error @+1 {{is not a TPU instruction}}
  %0 = graph.iota along 0 : tensor<4xi32>
}

// -----

tpu.kernel "k" cores 1 rows 8 vmem 0 hbm [] {
  %0 = tpu.core
  // expected-error @+1 {{add takes 2 operand(s), not 1}}
  %1 = tpu.compute add i64 %0 : (i64) -> i64
}

// -----

tpu.kernel "k" cores 1 rows 8 vmem 0 hbm [] {
  %0 = tpu.core
  // expected-error @+1 {{as 'ui32' into 'i64'}}
  %1 = tpu.compute add ui32 %0, %0 : (i64, i64) -> i64
}

// -----

tpu.kernel "k" cores 1 rows 8 vmem 0 hbm [] {
  %0 = tpu.iota along rows : vector<1024xi32>
  // expected-error @+1 {{combines by add, min or max, not by mul}}
  %1 = tpu.across mul i32 %0 along rows : vector<1024xi32>
}

// -----

tpu.kernel "k" cores 1 rows 8 vmem 4096 hbm [] {
  %m = tpu.vmem at 0 : memref<1024xf32>
  %0 = tpu.core
  // expected-error @+1 {{has lanes 8 apart, so it must be transposing}}
  %1 = tpu.load %m[%0] [8, 128] by [1, 8] : memref<1024xf32> -> vector<1024xf32>
}

// -----

tpu.kernel "k" cores 1 rows 8 vmem 4096 hbm [] {
  %m = tpu.vmem at 0 : memref<1024xf32>
  %0 = tpu.core
  // expected-error @+1 {{covers 16x64 elements, but its register has 8x128}}
  %1 = tpu.load %m[%0] [16, 64] by [64, 1] : memref<1024xf32> -> vector<1024xf32>
}

// -----

tpu.kernel "k" cores 1 rows 8 vmem 4096 hbm [] {
  %m = tpu.vmem at 0 : memref<1024xbf16>
  %0 = tpu.core
  // expected-error @+1 {{cannot hold an element of 'memref<1024xbf16>' in 'f32'}}
  %1 = tpu.load %m[%0] [1, 1] by [0, 0] : memref<1024xbf16> -> f32
}

// -----

tpu.kernel "k" cores 1 rows 8 vmem 4096 hbm [] {
  %m = tpu.vmem at 0 : memref<1024xf32>
  %0 = tpu.core
  // expected-error @+1 {{needs at least 2 counts and as many strides, but has 1 and 1}}
  tpu.stream unit %0 on %0 rounded %0, %m[%0] [8] by [1] : memref<1024xf32>
}

// -----

tpu.kernel "k" cores 1 rows 8 vmem 4096 hbm [4096] {
  %m = tpu.vmem at 0 : memref<1024xf32>
  %0 = tpu.core
  // expected-error @+1 {{needs a size and triples of digits for each of its 1 start(s)}}
  tpu.dma in on %0 hbm 0 at [%0] of [8] digits [array<i64: 1, 8>], %m[%0] [8] by [1] : memref<1024xf32>
}

// -----

tpu.kernel "k" cores 1 rows 8 vmem 4096 hbm [4096] {
  %m = tpu.vmem at 0 : memref<1024xf32>
  %0 = tpu.core
  // expected-error @+1 {{names HBM buffer 1 of 1}}
  tpu.dma out on %0 hbm 1 at [] of [] digits [], %m[%0] [] by [] : memref<1024xf32>
}
