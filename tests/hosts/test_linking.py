"""modelc compile --header: models that are linked into a program."""

import numpy as np
import onnx
import pytest
from onnx import helper

WARNINGS = "-Wall -Wextra -Wpedantic -Wcast-qual -Wconversion -Werror"
PRELUDE = """
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#define OK(call) if (call) abort()
static modelc_context* Open(modelc_error* (*load)(const modelc_load_options*, modelc_model**)) {
  modelc_model* model;
  modelc_context* context;
  OK(load(NULL, &model));
  OK(modelc_context_create(model, NULL, &context));
  modelc_model_release(model);
  return context;
}
"""


@pytest.fixture
def host(shell, tmp_path):
    """Builds and runs a C program, whose main is `body`, with the named models."""

    def run(body, *names, flags="", status=0):
        includes = "".join(f'#include "{name}.h"\n' for name in names)
        (tmp_path / "host.c").write_text(f"{includes}{PRELUDE}int main(void) {{{body}}}\n")
        shell(f"clang-22 -x c++ -I. {WARNINGS} -fsyntax-only host.c")
        libraries = " ".join(f"-l{name}" for name in [*names, "modelc_runtime", "stdc++", "m"])
        linked = shell(
            f"clang-22 -std=c99 -I. {WARNINGS} host.c -L. {libraries} -Wl,--fatal-warnings {flags}",
            status,
        )
        return linked if status else shell("MODELC_EMULATE=1 ./a.out")

    return run


def compile_as(shell, name, model, flags=""):
    shell(f"PATH= ./modelc compile {model} {flags} -o lib{name}.a --header {name}.h")


def adder(folder, names):
    """An ONNX model whose output is its first input, plus ten times the next, and so on."""
    nodes, weights = [], []
    for i, name in enumerate(names):
        weights.append(onnx.numpy_helper.from_array(np.float32(10**i), f"w{i}"))
        nodes.append(helper.make_node("Mul", [name, f"w{i}"], [f"term{i}"]))
    nodes.append(helper.make_node("Sum", [node.output[0] for node in nodes], ["Total:0"]))
    *inputs, output = [helper.make_tensor_value_info(n, 1, [2]) for n in [*names, "Total:0"]]
    graph = helper.make_graph(nodes, "adder", inputs, [output], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "adder.onnx")
    return "adder.onnx"


@pytest.mark.parametrize(
    ("flags", "link"),
    [
        ("", "-fuse-ld=bfd"),
        ("--target tpu --precision f32", "-fuse-ld=lld -Wl,--gc-sections"),
        ("--target cuda", "-fuse-ld=gold -no-pie"),
    ],
)
def test_two_models_in_one_program_give_what_their_artifacts_do(shell, host, tmp_path, flags, link):
    compile_as(shell, "cnn", "examples/tiny_cnn.onnx", flags)
    compile_as(shell, "step", "examples/linear_step.mlir")
    np.save(tmp_path / "image.npy", np.float32(np.arange(3072) % 7).reshape(1, 3, 32, 32))
    files = "--input image.npy --output-dir ."
    shell(f"MODELC_EMULATE=1 ./modelc run examples/tiny_cnn.onnx {flags} {files}")
    body = """
      float image[CNN_INPUT_IMAGE_COUNT], scores[CNN_OUTPUT_PROBABILITIES_COUNT];
      float weights[4] = {0}, x[STEP_INPUT_X_COUNT], y[STEP_INPUT_Y_COUNT], loss;
      for (int i = 0; i < CNN_INPUT_IMAGE_COUNT; ++i) {
        image[i] = (float)(i % 7), x[i % 64] = 1, y[i % 16] = 4;
      }
      const cnn_inputs seen = {image};
      const cnn_outputs said = {scores};
      const step_inputs before = {weights, x, y};
      const step_outputs after = {weights, &loss};
      OK(cnn_run(Open(cnn_load), &seen, &said));
      OK(step_run(Open(step_load), &before, &after));
      for (int i = 0; i < 10; ++i) printf("%.9g ", scores[i]);
      printf("%.2f %g", weights[3], loss);
    """
    *scores, weight, loss = host(body, "cnn", "step", flags=link).split()
    np.testing.assert_array_equal(np.float32(scores), np.load(tmp_path / "output_0.npy")[0])
    assert (weight, loss) == ("0.64", "256")


def test_any_name_becomes_a_field_of_its_own(shell, host, tmp_path):
    names = ["input.1", "Input_1", "class", "errno", "7", '*/ é\n/*"??/', "size_t"]
    fields = ["input_1", "input_1_2", "input_class", "input_errno", "input_7", "input"]
    fields.append("input_size_t")
    compile_as(shell, "3d-net", adder(tmp_path, names))
    sets = "".join(f"in.{field} = values + {i};" for i, field in enumerate(fields))
    body = f"""
      float values[] = {{1, 2, 3, 4, 5, 6, 7, 8}}, total[MODEL_3D_NET_OUTPUT_TOTAL_0_COUNT];
      model_3d_net_inputs in;
      model_3d_net_outputs out;
      {sets} out.total_0 = total;
      OK(model_3d_net_run(Open(model_3d_net_load), &in, &out));
      printf("%.0f %.0f", total[0], total[1]);
    """
    assert host(body, "3d-net") == "7654321 8765432"


def test_each_variant_has_its_own_function_though_their_sizes_agree(shell, host, tmp_path):
    (tmp_path / "rows.mlir").write_text("""
      func.func @main(%x: tensor<?x?xi16> loc("x")) -> tensor<?x?xi16> {
        %y = stablehlo.transpose %x, dims = [1, 0] : (tensor<?x?xi16>) -> tensor<?x?xi16>
        return %y : tensor<?x?xi16>
      }""")
    compile_as(
        shell, "net", "rows.mlir", "--variant wide --shape x=2x3 --variant tall --shape x=3x2"
    )
    body = """
      int16_t x[NET_WIDE_INPUT_X_COUNT] = {0, 1, 2, 3, 4, 5}, y[6], z[6];
      modelc_context* context = Open(net_load);
      const net_wide_inputs wide = {x};
      const net_tall_inputs tall = {x};
      const net_wide_outputs first = {y};
      const net_tall_outputs second = {z};
      OK(net_wide_run(context, &wide, &first));
      OK(net_tall_run(context, &tall, &second));
      printf("%d %d", y[1], z[1]);
    """
    assert host(body, "net") == "3 2"


def test_open_ports_have_shapes_in_their_structs(shell, host, tmp_path):
    nodes = [
        helper.make_node("Add", ["x", "x_shape"], ["y"]),
        helper.make_node("NonZero", ["y"], ["places"]),
    ]
    shapes = {"x": ["rows */", 2], "x_shape": [2], "y": ["rows */", 2]}
    *inputs, y = [helper.make_tensor_value_info(name, 1, shape) for name, shape in shapes.items()]
    places = helper.make_tensor_value_info("places", 7, [2, None])
    graph = helper.make_graph(nodes, "open", inputs, [y, places])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, tmp_path / "open.onnx")
    compile_as(shell, "net", "open.onnx")
    body = """
      const float x[] = {1, 2, 3, 4, 5, 6}, offsets[NET_INPUT_X_SHAPE_COUNT] = {-1, -4};
      modelc_context* context = Open(net_load);
      for (int64_t rows = 1; rows <= 3; rows += 2) {
        const net_inputs in = {x, {rows, 2}, offsets};
        net_outputs out;
        OK(net_run(context, &in, &out));
        printf("%d %g %d,", (int)out.y_shape[0], out.y[2 * rows - 1], (int)out.places_shape[1]);
      }
    """
    assert host(body, "net") == "1 -2 1,3 2 4,"


def test_types_that_c_lacks_and_a_model_with_no_inputs(shell, host, tmp_path):
    values = {"i1": "true", "bf16": "1.0", "ui64": "5", "f64": "2.5", "complex<f32>": "(1.0, 2.0)"}
    types = ", ".join(f"tensor<{name}>" for name in values)
    lines = [
        f"%{i} = stablehlo.constant dense<{value}> : tensor<{name}>"
        for i, (name, value) in enumerate(values.items())
    ]
    body = " ".join([*lines, f"return %0, %1, %2, %3, %4 : {types}"])
    (tmp_path / "m.mlir").write_text(f"func.func @main() -> ({types}) {{ {body} }}")
    compile_as(shell, "net", "m.mlir")
    body = """
      uint8_t flag; uint16_t bits; uint64_t count; double real; float pair[2];
      const net_outputs out = {&flag, &bits, &count, &real, pair};
      OK(net_run(Open(net_load), &out));
      printf("%d %x %d %g %g", flag, bits, (int)count, real, pair[1]);
    """
    assert host(body, "net") == "1 3f80 5 2.5 2"


def test_a_header_does_not_link_with_another_models_library(shell, host, tmp_path):
    compile_as(shell, "net", adder(tmp_path, ["a"]))
    shell(f"./modelc compile {adder(tmp_path, ['b'])} -o libnet.a --header other.h")
    assert "net_artifact_" in host("Open(net_load);", "net", status=1)


def test_an_artifact_gives_the_same_files_as_its_model(shell):
    compile_as(shell, "cnn", "examples/tiny_cnn.onnx")
    shell("mkdir again && ./modelc compile examples/tiny_cnn.onnx -o cnn.mcx")
    shell("./modelc compile cnn.mcx -o again/libcnn.a --header again/cnn.h")
    shell("cmp libcnn.a again/libcnn.a && cmp cnn.h again/cnn.h")


def test_a_library_for_aarch64_links_there(shell, tmp_path):
    compile_as(shell, "cnn", "examples/tiny_cnn.onnx", "--arch aarch64")
    shell("ld.lld-22 -m aarch64linux -shared --whole-archive libcnn.a -o cnn.so")
    assert "R_AARCH64_RELATIVE" in shell("llvm-readelf-22 --relocations cnn.so")
    shell("./modelc compile examples/tiny_cnn.onnx --arch aarch64 -o cnn.mcx")
    assert (tmp_path / "cnn.so").read_bytes().index((tmp_path / "cnn.mcx").read_bytes()) % 4096 == 0


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--header m.h", 2, "needs -o"),
        ("-o m.h --header ./m.h", 2, "the same file"),
        ("-o m.a --header examples/tiny_cnn.onnx", 2, "would overwrite the model"),
        ("-o m.a --header absent/m.h", 1, "absent/m.h"),
    ],
)
def test_a_refusal_writes_neither_file(shell, tmp_path, flags, status, message):
    assert message in shell(f"./modelc compile examples/tiny_cnn.onnx {flags}", status)
    assert not list(tmp_path.glob("m.*"))
