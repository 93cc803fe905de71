"""Small files that stand for something past every limit. Each is made by a function of a count."""

import io
import struct
import zipfile

import numpy as np
import onnx
from onnx import helper

F32 = "tensor<f32>"


def function(body, name="main", kind=F32):
    """It takes %x and returns %y."""
    return f"func.func @{name}(%x: {kind}) -> {kind} {{\n{body}\nreturn %y : {kind}\n}}\n"


def annotated(attribute, aliases=""):
    return aliases + function(f"%y = stablehlo.negate %x {{my.note = {attribute}}} : {F32}")


def aliases(sigil, first, pattern, count):
    """A line for each of SIGILa0 to SIGILaCOUNT. In `pattern`, @ is the one before."""
    rest = (pattern.replace("@", f"{sigil}a{index}") for index in range(count))
    return "".join(f"{sigil}a{index} = {text}\n" for index, text in enumerate([first, *rest]))


def of_type(kind):
    return f"func.func @main(%x: {kind}) -> {kind} {{ return %x : {kind} }}"


def located(pattern, count):
    body = f"%y = stablehlo.negate %x : {F32} loc(#a{count})"
    return aliases("#", 'loc("f")', pattern, count) + function(body)


def nested_cases(count):
    opening = '%r{} = "stablehlo.case"(%i) ({{\n'
    closing = f"stablehlo.return %r{{}} : {F32}\n}}}}) : (tensor<i32>) -> {F32}\n"
    return function(
        f"%i = stablehlo.convert %x : ({F32}) -> tensor<i32>\n"
        + "".join(map(opening.format, range(count)))
        + f"%r{count} = stablehlo.negate %x : {F32}\n"
        + "".join(map(closing.format, range(count, 0, -1)))
        + f"%y = stablehlo.negate %r0 : {F32}"
    )


def calls(count, each=1):
    """main calls f1 `each` times, which calls f2 as often, and so on. The last negates."""
    names = ["%x", *(f"%t{index}" for index in range(1, each)), "%y"]
    text = function(f"%y = stablehlo.negate %x : {F32}", f"f{count}")
    for level in range(count):
        lines = (
            f"{names[i + 1]} = call @f{level + 1}({names[i]}) : ({F32}) -> {F32}"
            for i in range(each)
        )
        text += function("\n".join(lines), f"f{level}" if level else "main")
    return text


def chain(count, op="add {0}, %x", kind=F32):
    names = ["%x", *(f"%{index}" for index in range(1, count)), "%y"]
    lines = (f"{names[i + 1]} = stablehlo.{op.format(names[i])} : {kind}" for i in range(count))
    return function("\n".join(lines), kind=kind)


def made(op, kind):
    return f"func.func @main() -> {kind} {{ %y = stablehlo.{op} : {kind} return %y : {kind} }}"


def numbers(*values):
    """As MLIR's bytecode has them."""
    sizes = (max(1, -(-value.bit_length() // 7)) for value in values)
    return b"".join(
        ((2 * value + 1) << size - 1).to_bytes(size, "little")
        for value, size in zip(values, sizes, strict=True)
    )


def bytecode(depth=1, attributes=(), types=(), text=False, dialect="builtin", block=None):
    """Nested modules, of which the outermost has the last of `attributes` in a note.

    Attributes are encoded as `dialect` does, and types as the builtin one. The first attribute
    given is number 2. With `text`, the last is written as in a text file. The innermost module has
    `block`, which defines one value, or else an empty one.
    """
    strings = [b"builtin\0", b"module\0", b"a.note\0", f"{dialect}\0".encode()]
    entries = [numbers(15), numbers(2, 2), *attributes]
    entries.append(numbers(1, 1, 1, len(entries) - 1))
    sizes = [2 * len(entry) + 1 for entry in (*entries, *types)]
    sizes[len(entries) - 2] -= text
    counts = len(entries), len(types)
    opening = numbers(2, 0) + b"\x10" + numbers(0, 2, 1, 0)
    outermost = numbers(2, 0) + b"\x11" + numbers(0, len(entries) - 1, 2, 1, 0)
    modules = outermost + opening * (depth - 1)
    sections = [
        numbers(4, *map(len, reversed(strings))) + b"".join(strings),
        numbers(2, 0, 6, 0, 1, 1),
        b"".join((*entries, *types)),
        numbers(*counts)
        + b"".join(
            numbers(1 < index < counts[0] - 1, 1, sizes[index]) for index in range(counts[0])
        )
        + (numbers(0, counts[1], *sizes[counts[0] :]) if types else b""),
        modules[:-1] + numbers(1) + block if block else modules + numbers(0),
    ]
    parts = (bytes([kind]) + numbers(len(data)) + data for kind, data in enumerate(sections))
    return b"ML\xefR" + numbers(3) + b"test\0" + b"".join(parts)


def bytecode_arrays(count, width=1):
    return bytecode(attributes=[numbers(0, width, *[1 + index] * width) for index in range(count)])


def bytecode_tuples(count):
    tuples = (numbers(15, 1, index) for index in range(count))
    return bytecode(attributes=[numbers(6, count)], types=[numbers(5), *tuples])


def bytecode_swapping_uses(place):
    """It has the first of a value's two uses change places with that at `place`."""
    argument = numbers(3, 1, 0, 0) + b"\x20" + numbers(9, place, 0, 0, place)
    user = numbers(0) + b"\x04" + numbers(0, 2, 0, 0)
    return bytecode(attributes=[numbers(6, 0)], types=[numbers(5)], block=argument + user)


def scalar(name, kind=onnx.TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, [])


def model(nodes, functions=(), **weights):
    """It takes the scalar x and returns y."""
    tensors = [onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in weights.items()]
    graph = helper.make_graph(nodes, "main", [scalar("x")], [scalar("y")], tensors)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("own", 1)]
    return helper.make_model(graph, opset_imports=opsets, functions=functions).SerializeToString()


def field_header(number, size):
    """What precedes a message within a message, as Protobuf has it."""
    digits = [size >> shift & 127 for shift in range(0, size.bit_length() or 1, 7)]
    return bytes([number << 3 | 2, *(digit | 128 for digit in digits[:-1]), digits[-1]])


def nested_ifs(count):
    """-x if x is not 0, through `count` branches. The onnx package stops at about 30."""
    result = helper.make_graph([], "branch", [], [scalar("y")]).SerializeToString()
    otherwise = helper.make_graph([], "other", [], [scalar("x")])
    node = helper.make_node("If", ["c"], ["y"], else_branch=otherwise).SerializeToString()
    attribute = onnx.AttributeProto(name="then_branch", type="GRAPH").SerializeToString()
    leaf = onnx.GraphProto(node=[helper.make_node("Neg", ["x"], ["y"])]).SerializeToString()
    pieces, size = [leaf], len(leaf)
    for number, rest in [(6, result), (5, attribute), (1, node)] * count + [(7, b"")]:
        pieces.append(field_header(number, size + len(rest)) + rest)
        size += len(pieces[-1])
    # Protobuf merges the two graphs.
    cast = helper.make_node("Cast", ["x"], ["c"], to=onnx.TensorProto.BOOL)
    return model([cast]) + b"".join(reversed(pieces))


def onnx_calls(count, each=1, last="Neg"):
    def body(operator, times):
        names = ["x", *map(str, range(1, times)), "y"]
        domain = "own" if operator.startswith("f") else ""
        return [
            helper.make_node(operator, [names[i]], [names[i + 1]], domain=domain)
            for i in range(times)
        ]

    bodies = [*(body(f"f{level + 1}", each) for level in range(1, count)), body(last, 1)]
    functions = [
        helper.make_function("own", f"f{level}", ["x"], ["y"], nodes, [])
        for level, nodes in enumerate(bodies, 1)
    ]
    return model(body("f1", each), functions)


def onnx_chain(count):
    names = ["x", *map(str, range(1, count)), "y"]
    return model([helper.make_node("Add", [names[i], "x"], [names[i + 1]]) for i in range(count)])


def onnx_empty_nodes(count):
    return onnx_chain(1) + field_header(7, 2 * count) + field_header(1, 0) * count


def onnx_expanded(*shape):
    return model([helper.make_node("Expand", ["x", "to"], ["y"])], to=shape)


def onnx_long_shape(count):
    """Its result has `count` dimensions."""
    one = helper.make_tensor("one", onnx.TensorProto.INT64, [1], [1])
    ones = helper.make_node("ConstantOfShape", ["count"], ["to"], value=one)
    return model([ones, helper.make_node("Reshape", ["x", "to"], ["y"])], count=[count])


def onnx_costly_shape(count):
    """Its shape is the largest of `count` ones."""
    one = helper.make_tensor("one", onnx.TensorProto.INT64, [1], [1])
    ones = helper.make_node("ConstantOfShape", ["count"], ["ones"], value=one)
    largest = helper.make_node("ReduceMax", ["ones"], ["to"])
    return model([ones, largest, helper.make_node("Reshape", ["x", "to"], ["y"])], count=[count])


def onnx_sparse(count):
    whole = onnx.load_from_string(model([helper.make_node("Add", ["x", "w"], ["y"])]))
    parts = map(onnx.numpy_helper.from_array, (np.float32([1]), np.int64([0])), ("w", "at"))
    whole.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [count]))
    return whole.SerializeToString()


def npy_header(*shape):
    file = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_2_0(file, fields)
    return file.getvalue()


def zipped_zeros(mebibytes, entries=1, declared=None):
    """Each of the entries is the same stretch of the file."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open("x.npy", "w") as entry:
            entry.write(npy_header(mebibytes << 18))
            for _ in range(mebibytes):
                entry.write(bytes(1 << 20))
        archive.filelist[0].file_size = declared or archive.filelist[0].file_size
        archive.filelist *= entries
    return file.getvalue()


def zipped_with_many_ends(entries, ends):
    """Each of the end records points to the same directory."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for index in range(entries):
            archive.writestr(f"{index}.npy", "")
    return file.getvalue() + file.getvalue()[-22:] * (ends - 1)


def safetensors(header, data=b""):
    return struct.pack("<Q", len(header)) + header.encode() + data


def safetensors_that_overlap(count, size=1 << 20):
    entry = f'{{"dtype": "U8", "shape": [{size}], "data_offsets": [0, {size}]}}'
    header = ", ".join(f'"{index}": {entry}' for index in range(count))
    return safetensors(f"{{{header}}}", bytes(size))
