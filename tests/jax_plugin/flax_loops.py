"""Ordinary Flax and Optax programs, which know nothing of modelc. They print their losses."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen, nnx
from flax.training import train_state

STEPS = 6
data = np.random.default_rng(0)


class Cnn(nnx.Module):
    def __init__(self, rngs):
        self.conv = nnx.Conv(1, 8, (3, 3), use_bias=False, rngs=rngs)
        self.norm = nnx.BatchNorm(8, rngs=rngs)
        self.dropout = nnx.Dropout(0.2, rngs=rngs)
        self.head = nnx.Linear(8 * 4 * 4, 3, rngs=rngs)

    def __call__(self, x):
        x = nnx.max_pool(nnx.relu(self.norm(self.conv(x))), (2, 2), (2, 2))
        return self.head(self.dropout(x.reshape(len(x), -1)))


def train_with_nnx():
    model = Cnn(nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adamw(1e-2), wrt=nnx.Param)
    images, labels = data.standard_normal((6, 8, 8, 1), np.float32), np.arange(6) % 3

    @nnx.jit
    def step(model, optimizer):
        def loss(model):
            return optax.softmax_cross_entropy_with_integer_labels(model(images), labels).mean()

        value, gradients = nnx.value_and_grad(loss)(model)
        optimizer.update(model, gradients)
        return value

    return [float(step(model, optimizer)) for _ in range(STEPS)]


class Sequencer(linen.Module):
    @linen.compact
    def __call__(self, tokens):
        x = linen.RNN(linen.OptimizedLSTMCell(8))(linen.Embed(11, 8)(tokens))
        attend = linen.remat(linen.MultiHeadDotProductAttention)(num_heads=2)
        x = x + attend(linen.LayerNorm()(x), mask=linen.make_causal_mask(tokens))
        return linen.Dense(11)(linen.gelu(x))


def train_with_linen():
    tokens = jnp.asarray(data.integers(11, size=(3, 7)))
    schedule = optax.warmup_cosine_decay_schedule(0.1, 0.5, 2, 20)
    state = train_state.TrainState.create(
        apply_fn=Sequencer().apply,
        params=Sequencer().init(jax.random.key(0), tokens[:, :-1]),
        tx=optax.chain(optax.clip_by_global_norm(1), optax.sgd(schedule, momentum=0.9)),
    )

    @jax.jit(donate_argnums=0)
    def step(state):
        def loss(weights):
            logits = state.apply_fn(weights, tokens[:, :-1])
            return optax.softmax_cross_entropy(logits, jax.nn.one_hot(tokens[:, 1:], 11)).mean()

        value, gradients = jax.value_and_grad(loss)(state.params)
        return state.apply_gradients(grads=gradients), value

    losses = []
    for _ in range(STEPS):
        state, value = step(state)
        losses.append(float(value))
    return losses


print(json.dumps({"on": str(jax.devices()), "losses": [train_with_nnx(), train_with_linen()]}))
