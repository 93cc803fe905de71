"""Embedding tables in NumPy, one id at a time and in f64."""

import numpy as np
from modelc import embedding as e


def entries(feature, ids, weights):
    """For each id that counts: where it goes in the activations, its row, and its factor."""
    for example, bag in enumerate(ids):
        own = np.ones(len(bag)) if weights is None else np.float64(weights[example])
        places = [place for place, row in enumerate(bag) if row >= 0]
        if feature.sequence_length is not None:
            kept = (place for place in places if place < feature.sequence_length)
            yield from (((example, place), bag[place], own[place]) for place in kept)
            continue
        totals = {"sum": 1, "mean": own[places].sum(), "sqrtn": np.linalg.norm(own[places])}
        total = totals[feature.table.combiner]
        yield from ((example, bag[place], own[place] / total if total else 0) for place in places)


def rate_at(optimizer, step):
    rate = optimizer.learning_rate
    if rate is None:
        return 0.01 if isinstance(optimizer, e.SGD) else 0.001
    if isinstance(rate, dict):
        return np.interp(step, list(rate), list(rate.values()))
    return float(rate(step)) if callable(rate) else rate


def optimise(o, w, slots, g, step):
    rate = rate_at(o, step)
    if isinstance(o, e.SGD):
        return w - rate * g, {}
    if isinstance(o, e.Adagrad):
        a = slots["accumulator"] + g**2
        return w - rate * g / np.sqrt(a), {"accumulator": a}
    if isinstance(o, e.Adam):
        m = o.beta1 * slots["momentum"] + (1 - o.beta1) * g
        v = o.beta2 * slots["velocity"] + (1 - o.beta2) * g**2
        return w - rate * m / np.sqrt(v + o.epsilon**2), {"momentum": m, "velocity": v}
    if isinstance(o, e.Ftrl):
        a = slots["accumulator"] + g**2
        z = slots["linear"] + g - (a**-o.power - slots["accumulator"] ** -o.power) * w / rate
        w = (np.clip(z, -o.l1, o.l1) - z) / ((a**-o.power + o.beta) / rate + 2 * o.l2)
        return w, {"accumulator": a, "linear": z}
    rows, new = o.function(w[None], {k: v[None] for k, v in slots.items()}, g[None], rate, step)
    return rows[0], {name: value[0] for name, value in new.items()}


class Reference:
    def __init__(self, features, default, tensors):
        self.features, self.default, self.step = features, default, 0
        self.tensors = {name: np.float64(tensor) for name, tensor in tensors.items()}
        self.touched = {feature.table.name: set() for feature in features.values()}

    def lookup(self, ids, weights):
        activations = {}
        for name, feature in self.features.items():
            activations[name] = np.zeros(feature.activation_shape(len(ids[name])))
            for place, row, factor in entries(feature, ids[name], weights.get(name)):
                activations[name][place] += factor * self.tensors[feature.table.name][row]
        return activations

    def update(self, ids, gradients, weights):
        sums, tables = {}, {}
        for name, feature in self.features.items():
            tables[feature.table.name] = feature.table
            for place, row, factor in entries(feature, ids[name], weights.get(name)):
                key = feature.table.name, row
                sums[key] = sums.get(key, 0) + factor * np.float64(gradients[name][place])
        for (name, row), gradient in sums.items():
            optimizer = tables[name].optimizer or self.default
            own = {n.split("/")[1]: t for n, t in self.tensors.items() if n.startswith(name + "/")}
            gradient = np.clip(gradient, *(optimizer.clip_gradient or (None, None)))
            old = {slot: tensor[row] for slot, tensor in own.items()}
            new, slots = optimise(optimizer, self.tensors[name][row], old, gradient, self.step)
            self.tensors[name][row] = np.clip(new, *(optimizer.clip_weight or (None, None)))
            for slot, value in slots.items():
                own[slot][row] = value
            self.touched[name].add(row)
        self.step += 1
