"""PyTorch modules, through modelc.compile and through torch.compile. Run by tools/test_wheel."""

import gc
import os
import weakref
from pathlib import Path

import modelc
import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close


@pytest.fixture(autouse=True)
def _afresh(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELC_COMPILE_CACHE", str(tmp_path))
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield


def cnn():
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout()]
    module = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 4))
    module(torch.randn(4, 3, 8, 8))  # For the batch norm's statistics.
    return module


def compiled(function, **options):
    return torch.compile(function, backend="modelc", fullgraph=True, options=options or None)


def test_a_module_compiles_as_in_eval_mode_and_keeps_its_own():
    module, x = cnn(), torch.randn(2, 3, 8, 8)
    (y,) = modelc.compile(module, [x])(x.to(memory_format=torch.channels_last))
    assert all(part.training for part in module.modules())
    assert_close(torch.from_numpy(y), module.eval()(x))


def test_one_example_for_two_inputs_and_bfloat16():
    class Difference(nn.Module):
        def forward(self, a, b):
            return a - b

    a, b = torch.randn(2, 3, 4).bfloat16().requires_grad_()
    model = modelc.compile(Difference(), {"a": a, "b": a})
    assert_close(torch.from_dlpack(model.on_device(b=b.T.contiguous().T, a=a)[0]), a - b)


def test_an_exported_program_with_an_open_shape():
    module, x = nn.Linear(3, 2), np.ones((5, 3), "f4")
    shapes = [{0: torch.export.Dim("batch")}]
    program = torch.export.export(module, (torch.ones(2, 3),), dynamic_shapes=shapes)
    assert_close(torch.from_numpy(modelc.compile(program)(x)[0]), module(torch.tensor(x)))


def test_modules_that_cannot_be_compiled():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", torch.zeros(1))

        def forward(self, x):
            return x + self.count.add_(1)

    class Branching(nn.Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    with pytest.raises(modelc.UsageError, match="example inputs"):
        modelc.compile(Counter())
    with pytest.raises(modelc.UnsupportedError, match="changes 'count' in place"):
        modelc.compile(Counter(), [torch.ones(1)])
    with pytest.raises(modelc.UnsupportedError, match="data-dependent"):
        modelc.compile(Branching(), [torch.ones(1)])


@pytest.mark.parametrize("freeze", [False, True])
def test_the_back_end_follows_shapes_and_weights(freeze):
    module = cnn().eval()
    fast = compiled(module, freeze=freeze)
    for batch in 2, 3:
        x = torch.randn(batch, 3, 8, 8)
        assert_close(fast(x), module(x))
    module.load_state_dict(cnn().state_dict())
    assert_close(fast(x), module(x))


@pytest.fixture
def compilations(monkeypatch):
    models, compile = [], modelc.compile

    def counted(*arguments, **options):
        models.append(compile(*arguments, **options))
        return models[-1]

    monkeypatch.setattr(modelc, "compile", counted)
    return models


def test_sizes_that_change_stay_open(compilations):
    module = cnn().eval()
    fast = compiled(module, freeze=True)
    for batch, height, width in (2, 8, 9), (3, 10, 13), (5, 11, 8), (4, 16, 17):
        x = torch.randn(batch, 3, height, width)
        assert_close(fast(x), module(x))
    assert len(compilations) == 2  # PyTorch's first graph has fixed sizes.


def test_open_sizes_in_results_strides_and_arithmetic(compilations):
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()

    def function(x, past):
        y = layer(torch.cat([past, x], 1))
        return y.mT * x.shape[1], y.flatten(0, 1) + 1, y.shape[1] // 2

    fast = torch.compile(function, backend="modelc", fullgraph=True, dynamic=True)
    for batch, new, old in (3, 5, 7), (2, 9, 4), (4, 2, 2):
        x, past = torch.randn(batch, new, 16), torch.randn(batch, old, 16)
        assert_close(fast(x, past), function(x, past), check_stride=True)
    assert len(compilations) == 1


def test_sizes_that_cannot_stay_open(caplog):
    fast = torch.compile(torch.sin, backend="modelc", dynamic=True, options={"target": "tpu"})
    for x in torch.randn(3), torch.randn(4):
        assert_close(fast(x), x.sin())
    assert caplog.text.count("for each shape") == 1
    pooled = torch.compile(nn.AdaptiveAvgPool1d(2), backend="modelc", dynamic=True)
    for x in torch.randn(3, 4), torch.randn(3, 6):
        assert_close(pooled(x), x.unflatten(1, (2, -1)).mean(2))


def test_many_shapes_share_their_threads_and_frozen_weights():
    def held():
        gc.collect()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return len(list(Path("/proc/self/task").iterdir())), pages * os.sysconf("SC_PAGESIZE")

    module, seen = nn.Linear(2048, 4096), []
    fast = compiled(module, freeze=True, threads=3)
    for batch in range(20, 27):
        x = torch.randn(batch, 2048)
        assert_close(fast(x), module(x), atol=1e-4, rtol=0)
        seen.append(held())
    more_threads, more_bytes = np.subtract(seen[-1], seen[2])
    assert more_threads <= 1  # The one that exported may be listed for a moment longer.
    assert more_bytes < 2 * module.weight.nbytes


def test_a_transformer_layer_on_the_simulator():
    module = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, activation="gelu").eval()
    x = torch.randn(2, 5, 16)
    assert_close(compiled(module, target="tpu", precision="f32")(x), module(x))


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fused_transformer_ops_with_masks(norm_first):
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, norm_first=norm_first).eval()
    x, padding = torch.randn(2, 5, 16), torch.arange(5) >= torch.tensor([[5], [3]])
    future = torch.ones(5, 5, dtype=torch.bool).triu(1) if norm_first else None

    def function(x):
        y = layer(x, future, padding)
        return layer.self_attn(y, y, y, padding, attn_mask=future, average_attn_weights=norm_first)

    assert_close(compiled(function)(x), function(x))


def test_writes_views_and_numbers():
    def function(x, total, scale, shift):
        total.add_(x.sum())
        y = (x * scale + shift).T
        return y, y[1], x[0], x.shape[0] + shift

    fast = torch.compile(function, backend="modelc", fullgraph=True, dynamic=True)
    for scale, shift in (0.5, 2), (1.5, 3):
        x, total, wanted_total = torch.randn(3, 4).T, torch.ones(()), torch.ones(())
        got, wanted = fast(x, total, scale, shift), function(x, wanted_total, scale, shift)
        assert_close((got, total), (wanted, wanted_total), check_stride=True)
        assert got[2].data_ptr() == x.data_ptr()


def test_results_keep_their_strides():
    def function(x):
        return (x + 1).T, (x + 2)[:, ::2], (x + 3)[:1].expand(3, 4), x.T * 2

    x = torch.randn(3, 4)
    assert_close(compiled(function)(x), function(x), check_stride=True)


def test_graphs_without_tensors_in_or_out():
    assert_close(compiled(lambda: torch.arange(4) * 2)(), torch.arange(4) * 2)
    rows = torch.compile(lambda x: x.shape[0] + 1, backend="modelc", dynamic=True, mode="default")
    assert rows(torch.ones(2, 3)) == 3


def test_it_runs_with_gradients_on_but_computes_none():
    module, x = cnn().eval(), torch.randn(2, 3, 8, 8)
    with torch.enable_grad():
        y = compiled(module)(x)
        assert_close(y, module(x))
        with pytest.raises(modelc.UnsupportedError, match="for inference"):
            y.sum().backward()


def test_random_numbers_are_refused():
    with pytest.raises(Exception, match="draws from PyTorch's generator"):
        compiled(nn.Dropout())(torch.ones(4))


def test_constant_tensors():
    def function(x):
        total, marked = torch.tensor([1.0, 2, 3]), x.clone()
        total += x
        marked[0] = 5.0
        marked[marked < 0] = 0
        table = x * x[:, None]
        table[x > 0] = 1
        table[:, x < 0] = 2
        wide = x.long() + torch.tensor(2**40 + 1)
        chosen = x[[2, 0]] * torch.tensor(2.0) + torch.as_tensor(np.float32(3))
        return total, marked, table, wide, chosen, x.new_tensor([True]), torch.tensor([1, 2])

    fast, x = compiled(function), torch.randn(3)
    for _ in range(2):  # Writing to a result must not change the constant.
        got = fast(x)
        assert_close(got, function(x))
        got[-1].zero_()


def test_numbers_keep_their_values():
    def function(x, wide):
        near = x + 1e-10, (x + 1) * 1.000005
        return *near, wide * 0.1, wide + 1e-50, wide.clamp(max=0.1), torch.full_like(wide, 0.1)

    x, wide = torch.zeros(2), torch.tensor([0.0, 1], dtype=torch.float64)
    assert_close(compiled(function)(x, wide), function(x, wide), rtol=0, atol=0)


def negated(*shape):
    """Its memory holds the opposites of its values."""
    return torch._neg_view(torch.randn(shape))


@pytest.mark.parametrize(
    "make",
    [
        lambda: negated(3),
        lambda: torch.randn(3, dtype=torch.complex64).conj().imag,
        lambda: torch.randn(3, dtype=torch.complex64).conj(),
        lambda: torch._efficientzerotensor(3),
    ],
    ids=["negated", "strided", "conjugated", "zero"],
)
def test_a_tensor_whose_memory_does_not_hold_its_values(make):
    x = make()
    element = "complex<f32>" if x.is_complex() else "f32"
    text = "func.func @main(%x: T) -> T {\n return %x : T }".replace("T", f"tensor<3x{element}>")
    model, values = modelc.compile(text, [x]), torch.empty_like(x).copy_(x).numpy()
    for got in model(x)[0], model.on_device(x)[0], model.buffer(x):
        np.testing.assert_array_equal(got, values)
    assert model.profile([x], runs=1).seconds >= 0
    with pytest.raises(modelc.InputError, match="does not hold its values"):
        model.run_into([x], values)


def test_the_back_end_follows_the_negative_and_conjugate_bits():
    def function(x, z):
        return x + 1, z * z, (z + 1).conj().imag * x, z.conj() * z

    x, z = negated(3), torch.randn(3, dtype=torch.complex64).conj()
    assert_close(compiled(function)(x, z), function(x, z))


def test_parameters_with_the_negative_bit():
    module, x = nn.Linear(3, 2000), torch.randn(3)
    module.bias = nn.Parameter(negated(2000))
    assert_close(torch.from_numpy(modelc.compile(module, [x])(x)[0]), module(x))
    for freeze in False, True:
        assert_close(compiled(module, freeze=freeze)(x), module(x))


def test_the_back_end_follows_a_write_through_data():
    module, x = nn.Linear(3, 2), torch.randn(3)
    fast = compiled(module)
    fast(x)
    module.weight.data.mul_(2)
    assert_close(fast(x), module(x))


def test_frozen_weights_follow_run_into_and_are_let_go_when_replaced():
    module, x = nn.Linear(3, 2), torch.randn(3)
    fast = compiled(module, freeze=True)
    fast(x)
    modelc.compile(nn.ReLU(), [torch.ones(2)]).run_into([module.bias], torch.ones(2))
    assert_close(fast(x), module(x))
    old = weakref.ref(module.weight.untyped_storage())
    module.weight.data = torch.randn(2, 3)
    assert_close(fast(x), module(x))
    gc.collect()
    assert old() is None
