"""Small ONNX models with the structure of real ones, each with its inputs."""

import numpy as np
from support import normal, parse


def residual_block():
    graph = """(float[batch, 3, 37, 37] x) => (float[batch, 70] y) {
        stem = Conv <strides = [2, 2], pads = [3, 3, 3, 3]> (x, w0)
        norm = BatchNormalization (stem, scale, shift, shift, variance)
        relu = Relu (norm)
        pool = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (relu)
        wide = Conv <pads = [1, 1, 1, 1], group = 2> (pool, w1)
        deep = Conv <pads = [2, 2, 2, 2], dilations = [2, 2], group = 96> (wide, w2)
        gate = HardSwish (deep)
        thin = Conv (gate, w3, shift)
        sum = Add (thin, pool)
        both = Concat <axis = 1> (sum, pool)
        mean = GlobalAveragePool (both)
        flat = Flatten (mean)
        y = Gemm <transB = 1> (flat, w4)
    }"""
    model = parse(
        graph,
        w0=normal(40, 3, 7, 7, scale=0.1),
        w1=normal(96, 20, 3, 3, scale=0.1),
        w2=normal(96, 1, 3, 3),
        w3=normal(40, 96, 1, 1, scale=0.1),
        w4=normal(70, 80, scale=0.1),
        scale=normal(40),
        shift=normal(40)[::-1],
        variance=normal(40) ** 2 + 1,
    )
    return model, [normal(2, 3, 37, 37)]


def encoder_layer():
    graph = """(int64[batch, length] ids, int64[batch, length] mask) => (float[] y) {
        words = Gather (table, ids)
        x = LayerNormalization (words, gain, bias)
        sizes = Shape <end = 2> (x)
        split = Concat <axis = 0> (sizes, heads)
        projected = MatMul (x, w_in)
        headed = Reshape (projected, split)
        q, k, v = Split <axis = 2, num_outputs = 3> (headed)
        qt = Transpose <perm = [0, 2, 1, 3]> (q)
        kt = Transpose <perm = [0, 2, 3, 1]> (k)
        vt = Transpose <perm = [0, 2, 1, 3]> (v)
        scores = MatMul (qt, kt)
        wide_mask = Unsqueeze (mask, middle)
        seen = Cast <to = 9> (wide_mask)
        masked = Where (seen, scores, lowest)
        weights = Softmax (masked)
        mixed = MatMul (weights, vt)
        joined = Transpose <perm = [0, 2, 1, 3]> (mixed)
        whole = Shape (x)
        flat = Reshape (joined, whole)
        hidden = MatMul (flat, w_out)
        active = Gelu (hidden)
        y = Add (active, x)
    }"""
    model = parse(
        graph,
        opset=20,
        table=normal(100, 48),
        gain=normal(48),
        bias=normal(48)[::-1],
        w_in=normal(48, 144, scale=0.1),
        w_out=normal(48, 48, scale=0.1),
        heads=[-1, 16],
        middle=[1, 2],
        lowest=np.float32(-np.inf),
    )
    ids = np.random.default_rng(0).integers(-100, 100, (2, 19))
    return model, [ids, (np.arange(19) < [[19], [11]]).astype(np.int64)]
