"""One program for 2 replicas of 2 partitions with every collective, and its results in NumPy.

Device 2r + p is partition p of replica r. Each has a 4x2 matrix.
"""

import functools
import re
from typing import NamedTuple

import ml_dtypes
import numpy as np

DEVICES = 4
TYPES = {
    "f32": np.float32,
    "bf16": ml_dtypes.bfloat16,
    "i32": np.int32,
    "i8": np.int8,
    "complex<f32>": np.complex64,
}
CHANNEL = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>"
GLOBAL = f"{CHANNEL}, use_global_device_ids"
REPLICAS, PARTITIONS, ALL = [[0, 2], [1, 3]], [[0, 1], [2, 3]], [[0, 1, 2, 3]]
COMBINERS = {"add": np.add, "maximum": np.maximum, "multiply": np.multiply}


class Case(NamedTuple):
    op: str
    rows: list | str  # Its replica_groups or source_target_pairs.
    attributes: str
    groups: list  # The devices that those stand for, by the specification.
    element: str = "f32"
    combiner: str = ""


def along(mesh, *axes, ids=""):
    """Replica groups as axes of a mesh. An axis is a name, or a name and a part of it."""
    sizes = ", ".join(f'#stablehlo.mesh_axis<name = "{k}", size = {v}>' for k, v in mesh.items())
    ids = ids and f", device_ids = dense<{ids}> : tensor<{len(ids)}xi64>"
    references = [
        f'#stablehlo.axis_ref<name = "{axis[0]}"{axis[1:] and ", sub_axis_info = " + axis[1:]}>'
        for axis in axes
    ]
    return f"""#stablehlo.replica_group_mesh_axes<mesh = #stablehlo.mesh<axes = [{sizes}]{ids}>,
        axes = [{", ".join(references)}]>"""


GRID, LINE = {"x": 2, "y": 2}, {"x": 4}
SHUFFLED = [[3, 0], [1, 2]]
SWAP = "split_dimension = 0, concat_dimension = 1, split_count = 2"
CASES = [
    Case("all_reduce", [[0, 1]], "", REPLICAS, combiner="add"),
    Case("all_reduce", [], "", REPLICAS, "bf16", "add"),
    Case("all_reduce", [[0], [1]], "", [[0], [1], [2], [3]], combiner="add"),
    Case("all_reduce", [[0], [1]], CHANNEL, PARTITIONS, "complex<f32>", "add"),
    Case("all_reduce", [[1, 0]], CHANNEL, ALL, "i32", "multiply"),
    Case("all_reduce", SHUFFLED, GLOBAL, SHUFFLED, combiner="maximum"),
    Case("all_reduce", [[2, -1, -1], [0, 1, 3]], GLOBAL, [[2], [0, 1, 3]], combiner="add"),
    Case("reduce_scatter", [[1, 0]], "scatter_dimension = 1", [[2, 0], [3, 1]], combiner="add"),
    Case("reduce_scatter", ALL, f"scatter_dimension = 0, {GLOBAL}", ALL, "i8", "maximum"),
    Case("all_gather", SHUFFLED, f"all_gather_dim = 1, {GLOBAL}", SHUFFLED, "i8"),
    Case("all_gather", [[1, 0]], f"all_gather_dim = 0, {CHANNEL}", [[2, 0, 3, 1]]),
    Case("all_to_all", [[0, 1]], SWAP, REPLICAS, "complex<f32>"),
    Case("all_to_all", [[1, 0]], f"{SWAP}, {CHANNEL}", [[1, 0], [3, 2]]),
    Case("collective_permute", [[0, 1]], "", REPLICAS),
    Case("collective_permute", [[0, 1], [1, 0]], CHANNEL, [*PARTITIONS, [1, 0], [3, 2]], "i32"),
    Case("collective_broadcast", [[1, 0]], "", [[2, 0], [3, 1]], "bf16"),
    Case("collective_broadcast", [[1]], CHANNEL, [[1], [3]]),
    Case("all_reduce", along(GRID, "x"), GLOBAL, REPLICAS, combiner="add"),
    Case("all_reduce", along(LINE, "x(1)2"), GLOBAL, REPLICAS, "i32", "add"),
    Case("all_gather", along(GRID, "y", "x"), f"all_gather_dim = 0, {GLOBAL}", [[0, 2, 1, 3]]),
    Case(
        "all_gather",
        along(LINE, "x(2)2", ids=[3, 0, 1, 2]),
        f"all_gather_dim = 0, {GLOBAL}",
        SHUFFLED,
    ),
    Case(
        "reduce_scatter",
        along(GRID, "y"),
        f"scatter_dimension = 0, {GLOBAL}",
        PARTITIONS,
        combiner="add",
    ),
    Case("all_to_all", along({"x": 2}, "x"), f"{SWAP}, {CHANNEL}", PARTITIONS),
    Case("collective_broadcast", along({"x": 2}, "x"), "", REPLICAS),
]


def input_of(case):
    """Small whole numbers, whose sums are exact in any order."""
    real, imaginary = np.random.default_rng(0).integers(-9, 9, (2, DEVICES, 4, 2))
    return (real + 1j * imaginary if "complex" in case.element else real).astype(
        TYPES[case.element]
    )


def result_of(case):
    x, received = input_of(case), {}
    dims = [int(dim) for dim in re.findall(r"_dim\w* = (\d)", case.attributes)]
    for group in case.groups:
        terms = list(x[group])
        total = functools.reduce(COMBINERS[case.combiner], terms) if case.combiner else None
        for place, device in enumerate(group):
            if case.op == "all_reduce":
                received[device] = total
            elif case.op == "reduce_scatter":
                received[device] = np.split(total, len(group), dims[0])[place]
            elif case.op == "all_gather":
                received[device] = np.concatenate(terms, dims[0])
            elif case.op == "all_to_all":
                pieces = [np.split(term, len(group), dims[0])[place] for term in terms]
                received[device] = np.concatenate(pieces, dims[1])
            elif case.op == "collective_broadcast" or place == 1:
                received[device] = terms[0]
    return np.stack([received.get(device, np.zeros_like(x[0])) for device in range(DEVICES)])


def op_text(case, operand, result_type):
    scalar, region = f"tensor<{case.element}>", ""
    if case.combiner:
        region = f"""({{ ^bb0(%a: {scalar}, %b: {scalar}):
          %c = stablehlo.{case.combiner} %a, %b : {scalar}
          stablehlo.return %c : {scalar} }})"""
    name = "source_target_pairs" if case.op == "collective_permute" else "replica_groups"
    shape = f"{len(case.rows)}x{len(case.rows[0])}" if case.rows else "0x0"
    matrix = f"dense<{case.rows or ''}> : tensor<{shape}xi64>"
    attributes = (
        f"{name} = {case.rows if isinstance(case.rows, str) else matrix}, {case.attributes}"
    )
    return f""""stablehlo.{case.op}"({operand}) {region} {{{attributes.rstrip(", ")}}}
        : (tensor<4x2x{case.element}>) -> {result_type}"""


def module(arguments, body, results, replicas=2, partitions=2):
    """`results` are types by name."""
    types = ", ".join(results.values())
    return f"""module attributes {{mhlo.num_replicas = {replicas} : i32,
                                   mhlo.num_partitions = {partitions} : i32}} {{
      func.func @main({", ".join(arguments)}) -> ({types}) {{
        {body}
        return {", ".join(results)} : {types}
      }}
    }}"""


def program(cases=CASES):
    arguments, results = [], {}
    body = """%replica = stablehlo.replica_id : tensor<ui32>
        %partition = stablehlo.partition_id : tensor<ui32>"""
    for index, case in enumerate(cases):
        _, rows, columns = result_of(case).shape
        arguments.append(f"%x{index}: tensor<4x2x{case.element}>")
        results[f"%{index}"] = f"tensor<{rows}x{columns}x{case.element}>"
        body += f"\n%{index} = {op_text(case, f'%x{index}', results[f'%{index}'])}"
    ids = dict.fromkeys(["%replica", "%partition"], "tensor<ui32>")
    return module(arguments, body, results | ids)


INPUTS = [input_of(case) for case in CASES]
OUTPUTS = [*map(result_of, CASES), np.uint32([0, 0, 1, 1]), np.uint32([0, 1, 0, 1])]
