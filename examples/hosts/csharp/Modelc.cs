// The part of modelc.h that a training loop needs, or a service whose inputs have any shape.
//
// The garbage collector sees only a few bytes of each handle, so it has no reason to hurry. Dispose
// returns the device's memory at once, and the finalizer is only a safety net.

using System;
using System.Collections.Generic;
using System.Runtime.InteropServices;
using Microsoft.Win32.SafeHandles;

namespace Modelc {

public sealed class ModelcException : Exception {
  internal ModelcException(int code, string message) : base(message) { Code = code; }

  public int Code { get; }  // A modelc_code.
}

public sealed class Model : SafeHandleZeroOrMinusOneIsInvalid {
  Model() : base(true) {}

  public static Model Load(string path) {
    Model model;
    Native.Check(Native.modelc_model_load(path, out model));
    return model;
  }

  // What its contexts and tensors hold.
  public long LiveBytes => (long)Native.modelc_model_memory(this).live_bytes;
  public long PeakBytes => (long)Native.modelc_model_memory(this).peak_bytes;

  protected override bool ReleaseHandle() {
    Native.modelc_model_release(handle);
    return true;
  }
}

// Floats on the model's device.
public sealed class Tensor : SafeHandleZeroOrMinusOneIsInvalid {
  int count;

  Tensor() : base(true) {}

  public static Tensor Create(Model model, float[] values) {
    Tensor tensor;
    Native.Check(Native.modelc_tensor_create(model, values, BytesOf(values), out tensor));
    tensor.count = values.Length;
    return tensor;
  }

  public float[] Read() {
    var values = new float[count];
    Native.Check(Native.modelc_tensor_read(this, values, BytesOf(values)));
    return values;
  }

  static UIntPtr BytesOf(float[] values) => (UIntPtr)(values.LongLength * sizeof(float));

  protected override bool ReleaseHandle() {
    Native.modelc_tensor_release(handle);
    return true;
  }
}

public sealed class Context : SafeHandleZeroOrMinusOneIsInvalid {
  int output_count;

  Context() : base(true) {}

  public static Context Create(Model model) {
    Context context;
    Native.Check(Native.modelc_context_create(model, IntPtr.Zero, out context));
    context.output_count = (int)Native.modelc_model_output_count(model);
    return context;
  }

  public void SetSeed(ulong seed) => Native.Check(Native.modelc_context_set_seed(this, seed));

  public void SetInputShapes(params long[][] shapes) {
    using (var pins = new Pins()) {
      var list = Array.ConvertAll(
          shapes, shape => new Native.Shape {rank = (UIntPtr)shape.Length, sizes = pins.Add(shape)});
      Native.Check(Native.modelc_context_set_input_shapes(this, list, (UIntPtr)list.Length));
    }
  }

  // Each input is an array of numbers. The context holds the outputs, until the next run.
  public void RunOnArrays(params Array[] inputs) {
    var held = new Native.Buffer[output_count];
    for (int i = 0; i < held.Length; ++i) held[i].bytes = (UIntPtr)ulong.MaxValue;  // MODELC_HELD
    using (var pins = new Pins()) {
      var buffers = Array.ConvertAll(inputs, input => new Native.Buffer {
        data = pins.Add(input), bytes = (UIntPtr)Buffer.ByteLength(input)
      });
      Native.Check(Native.modelc_context_run(this, buffers, (UIntPtr)buffers.Length,
                                             held, (UIntPtr)held.Length));
    }
  }

  // Of the last run, or of the next one if shapes were set since. -1 is a size that data decides.
  public long[] OutputShape(int index) {
    Native.Shape shape;
    Native.Buffer buffer;
    Native.Check(Native.modelc_context_output(this, (UIntPtr)index, out shape, out buffer));
    var sizes = new long[(int)shape.rank];
    if (sizes.Length > 0) Marshal.Copy(shape.sizes, sizes, 0, sizes.Length);
    GC.KeepAlive(this);
    return sizes;
  }

  // The elements of an output of RunOnArrays, which must be its last run.
  public T[] ReadOutput<T>(int index) where T : struct {
    Native.Shape shape;
    Native.Buffer buffer;
    Native.Check(Native.modelc_context_output(this, (UIntPtr)index, out shape, out buffer));
    var bytes = new byte[(int)buffer.bytes];
    if (bytes.Length > 0) Marshal.Copy(buffer.data, bytes, 0, bytes.Length);
    GC.KeepAlive(this);
    var elements = new T[bytes.Length / Buffer.ByteLength(new T[1])];
    Buffer.BlockCopy(bytes, 0, elements, 0, bytes.Length);
    return elements;
  }

  public void Run(Tensor[] inputs, Tensor[] outputs) {
    using (var held_inputs = new HeldTensors(inputs))
    using (var held_outputs = new HeldTensors(outputs)) {
      Native.Check(Native.modelc_context_run_tensors(
          this, held_inputs.Hold(), (UIntPtr)inputs.Length,
          held_outputs.Hold(), (UIntPtr)outputs.Length));
    }
  }

  protected override bool ReleaseHandle() {
    Native.modelc_context_release(handle);
    return true;
  }
}

// The marshaller keeps a handle alive during a call, but not an array of them.
sealed class HeldTensors : IDisposable {
  readonly Tensor[] tensors;
  int held;

  public HeldTensors(Tensor[] tensors) { this.tensors = tensors; }

  // Throws if one has been disposed.
  public IntPtr[] Hold() {
    var handles = new IntPtr[tensors.Length];
    for (; held < tensors.Length; ++held) {
      bool added = false;
      tensors[held].DangerousAddRef(ref added);
      handles[held] = tensors[held].DangerousGetHandle();
    }
    return handles;
  }

  public void Dispose() {
    while (held > 0) tensors[--held].DangerousRelease();
  }
}

// Keeps the garbage collector from moving arrays during a call.
sealed class Pins : IDisposable {
  readonly List<GCHandle> handles = new List<GCHandle>();

  public IntPtr Add(Array array) {
    handles.Add(GCHandle.Alloc(array, GCHandleType.Pinned));
    return handles[handles.Count - 1].AddrOfPinnedObject();
  }

  public void Dispose() => handles.ForEach(handle => handle.Free());
}

static class Native {
  const string Library = "modelc_runtime";

  [StructLayout(LayoutKind.Sequential)]
  public struct Memory {
    public UIntPtr live_bytes, peak_bytes;
  }

  [StructLayout(LayoutKind.Sequential)]
  public struct Shape {
    public UIntPtr rank;
    public IntPtr sizes;
  }

  [StructLayout(LayoutKind.Sequential)]
  public struct Buffer {
    public IntPtr data;
    public UIntPtr bytes;
  }

  public static void Check(IntPtr error) {
    if (error == IntPtr.Zero) return;
    var exception = new ModelcException(modelc_error_code(error),
                                        Marshal.PtrToStringAnsi(modelc_error_message(error)));
    modelc_error_release(error);
    throw exception;
  }

  [DllImport(Library)] static extern int modelc_error_code(IntPtr error);
  [DllImport(Library)] static extern IntPtr modelc_error_message(IntPtr error);
  [DllImport(Library)] static extern void modelc_error_release(IntPtr error);

  [DllImport(Library)] public static extern IntPtr modelc_model_load(string path, out Model model);
  [DllImport(Library)] public static extern Memory modelc_model_memory(Model model);
  [DllImport(Library)] public static extern UIntPtr modelc_model_output_count(Model model);
  [DllImport(Library)] public static extern void modelc_model_release(IntPtr model);

  [DllImport(Library)] public static extern IntPtr modelc_tensor_create(
      Model model, float[] data, UIntPtr bytes, out Tensor tensor);
  [DllImport(Library)] public static extern IntPtr modelc_tensor_read(
      Tensor tensor, [Out] float[] data, UIntPtr bytes);
  [DllImport(Library)] public static extern void modelc_tensor_release(IntPtr tensor);

  [DllImport(Library)] public static extern IntPtr modelc_context_create(
      Model model, IntPtr options, out Context context);
  [DllImport(Library)] public static extern IntPtr modelc_context_set_seed(
      Context context, ulong seed);
  [DllImport(Library)] public static extern IntPtr modelc_context_set_input_shapes(
      Context context, Shape[] inputs, UIntPtr input_count);
  [DllImport(Library)] public static extern IntPtr modelc_context_output(
      Context context, UIntPtr index, out Shape shape, out Buffer buffer);
  [DllImport(Library)] public static extern IntPtr modelc_context_run(
      Context context, Buffer[] inputs, UIntPtr input_count, Buffer[] outputs, UIntPtr output_count);
  [DllImport(Library)] public static extern IntPtr modelc_context_run_tensors(
      Context context, IntPtr[] inputs, UIntPtr input_count, IntPtr[] outputs, UIntPtr output_count);
  [DllImport(Library)] public static extern void modelc_context_release(IntPtr context);
}

}
