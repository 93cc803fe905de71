// The flags of modelc, for LLVM's option parser. flags.cc says what each of them sets.

include "llvm/Option/OptParser.td"

// A flag belongs to every command, unless it lists some of these as its visibility.
def kCompile : OptionVisibility;
def kRun : OptionVisibility;
def kBench : OptionVisibility;
def kProfile : OptionVisibility;
def kSweep : OptionVisibility;
def kCheck : OptionVisibility;
def kInspect : OptionVisibility;

class Switch<string name, string help> : Flag<["--"], name>, HelpText<help>;

// A flag whose value follows either a space or an equals sign.
multiclass WithValue<string name, string value, string help, string prefix = "--"> {
  def NAME : Separate<[prefix], name>, MetaVarName<value>, HelpText<help>;
  def NAME # Equals : Joined<[prefix], name # "=">, Alias<!cast<Option>(NAME)>,
    Flags<[HelpHidden]>;
}

// Inputs and shapes.

defm Input : WithValue<"input", "[NAME=]FILE",
  "an input, in the model's order or by name: .npy, .npz, .safetensors or\n"
  "ONNX .pb. Repeat it for each. It also fixes the input's shape">;
defm Shape : WithValue<"shape", "NAME=1x3x224x224",
  "fix the shape of an input\n"
  "For an artifact with open dimensions, this and --dim give the shapes to run at">;
defm Dim : WithValue<"dim", "NAME=8",
  "fix a named dimension, such as batch_size\n"
  "With a list, such as 1,8,32, the artifact has a variant for each">;
defm Variant : WithValue<"variant", "NAME",
  "start a shape variant, which the --dim and --shape flags after it fix\n"
  "For an artifact, pick the variant to use">;
defm Donate : WithValue<"donate", "INPUT=OUTPUT",
  "let an output take over an input's memory, to update it in place">;

// Compiling.

defm Target : WithValue<"target", "NAME",
  "the back end: cpu (default), cuda, or tpu, which is simulated">;
defm Arch : WithValue<"arch", "NAME",
  "for cpu: host (default), x86-64-v3[+vnni] (AVX2),\n"
  "  x86-64-v4[+vnni][+bf16] (AVX-512) or aarch64[+i8mm][+bf16]\n"
  "for cuda: sm_80 (A100 and later), sm_90 (H100, B200) or sm_90a (H100\n"
  "  and H200 only); default: the best for this machine's GPU, or sm_80;\n"
  "  sm_90a+tma also uses TMA, which has not yet run on a card\n"
  "for tpu: v2, v3, v4, v5e, v5p, v6e (default) or a chip file">;
defm Precision : WithValue<"precision", "f32|tf32|bf16",
  "the arithmetic of f32 contractions (default: f32; on tpu, bf16)\n"
  "Only cuda has tf32. There, tf32 and bf16 use the tensor cores">;
def Winograd : Switch<"winograd",
  "on cpu, allow Winograd's convolution, which is faster and less exact:\n"
  "zeros need not stay zero, and a NaN spreads to its neighbours">;
def NoWinograd : Switch<"no-winograd", "compute convolutions as plain sums of products (default)">;
def NoFusion : Switch<"no-fusion", "give each op that computes a kernel of its own">;
def NoDoubleBuffering : Switch<"no-double-buffering", "on tpu, never overlap DMA with computing">;
defm DumpIr : WithValue<"dump-ir", "DIR",
  "write the IR after each stage, and each kernel's assembly">;

// Running.

defm Weights : WithValue<"weights", "FILE",
  "replace weights by the tensors of their names in a .safetensors file\n"
  "An artifact is not compiled again. inspect lists those that can be replaced">,
  Visibility<[kCompile, kRun, kBench, kProfile, kInspect]>;
defm Threads : WithValue<"threads", "N",
  "CPU threads for a run (default: one for each available CPU)">;
defm Seed : WithValue<"seed", "N", "what the model's random operators draw from (default: 0)">,
  Visibility<[kRun, kBench, kCheck, kProfile]>;
def Emulate : Switch<"emulate", "run cuda kernels without a GPU, as MODELC_EMULATE=1 does">,
  Visibility<[kRun, kBench, kCheck, kProfile, kSweep]>;
defm Runs : WithValue<"runs", "N",
  "how many runs to time (default: about 3 seconds' worth)\n"
  "A simulator or an emulator runs once">,
  Visibility<[kBench, kProfile]>;
defm Seconds : WithValue<"seconds", "N", "how many seconds to try schedules for (default: 60)">,
  Visibility<[kSweep]>;

// What to write.

defm Output : WithValue<"o", "FILE", "where to write the artifact", "-">,
  HelpTextForVariants<[kProfile, kSweep],
    "for profile, write an HTML report with a timeline, a roofline and memory use\n"
    "For sweep, write the table of all the schedules that it tried, as JSON">,
  Visibility<[kCompile, kProfile, kSweep]>;
defm Header : WithValue<"header", "NAME.h",
  "write a C header for the model, and make -o a static library that holds it">,
  Visibility<[kCompile]>;
defm OutputDir : WithValue<"output-dir", "DIR", "write output_0.npy, output_1.npy, ... there">,
  Visibility<[kRun]>;
defm Trace : WithValue<"trace", "TRACE.json", "write the timeline as a trace that Perfetto opens">,
  Visibility<[kProfile]>;
def Json : Switch<"json", "print one JSON object">, Visibility<[kBench, kInspect]>;

def Help : Switch<"help", "print this">;
def ShortHelp : Flag<["-"], "h">, Alias<Help>;
