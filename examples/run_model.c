/* Runs an artifact through the C API.
 *
 *   run_model MODEL.mcx INPUT.bin... OUTPUT.bin...
 *
 * Each file holds the raw elements of one tensor, as NumPy's tofile writes them.
 */

#include <modelc.h>
#include <stdio.h>
#include <stdlib.h>

static void Fail(const char* subject, const char* problem) {
  fprintf(stderr, "run_model: %s%s\n", subject, problem);
  exit(EXIT_FAILURE);
}

static void Check(modelc_error* error) {
  if (error != NULL) Fail(modelc_error_message(error), "");
}

static modelc_buffer Allocate(const modelc_port* port) {
  if (port->dimension_names != NULL)
    Fail(port->name, ": its shape is open, but raw files have none");
  const modelc_buffer buffer = {malloc(port->bytes + 1), port->bytes};
  if (buffer.data == NULL) Fail(port->name, ": out of memory");
  return buffer;
}

static void Read(const char* path, modelc_buffer buffer) {
  FILE* file = fopen(path, "rb");
  if (file == NULL) Fail(path, ": cannot open it");
  if (fread(buffer.data, 1, buffer.bytes + 1, file) != buffer.bytes) Fail(path, ": wrong size");
  fclose(file);
}

static void Write(const char* path, modelc_buffer buffer) {
  FILE* file = fopen(path, "wb");
  if (file == NULL || fwrite(buffer.data, 1, buffer.bytes, file) != buffer.bytes ||
      fclose(file) != 0) {
    Fail(path, ": cannot write it");
  }
}

int main(int argc, char** argv) {
  if (argc < 2) Fail("usage: ", "run_model MODEL.mcx INPUT.bin... OUTPUT.bin...");
  char** files = argv + 2;

  modelc_model* model = NULL;
  Check(modelc_model_load(argv[1], &model));
  const size_t inputs = modelc_model_input_count(model);
  const size_t outputs = modelc_model_output_count(model);
  if ((size_t)argc - 2 != inputs + outputs)
    Fail(argv[1], ": give a file for each input and output");

  modelc_buffer* buffers = calloc(inputs + outputs + 1, sizeof(modelc_buffer));
  if (buffers == NULL) Fail("out of memory", "");
  for (size_t i = 0; i < inputs; ++i) {
    buffers[i] = Allocate(modelc_model_input(model, i));
    Read(files[i], buffers[i]);
  }
  for (size_t i = 0; i < outputs; ++i)
    buffers[inputs + i] = Allocate(modelc_model_output(model, i));

  modelc_context* context = NULL;
  Check(modelc_context_create(model, NULL, &context));
  Check(modelc_context_run(context, buffers, inputs, buffers + inputs, outputs));
  for (size_t i = inputs; i < inputs + outputs; ++i) Write(files[i], buffers[i]);

  for (size_t i = 0; i < inputs + outputs; ++i) free(buffers[i].data);
  free(buffers);
  modelc_context_release(context);
  modelc_model_release(model);
  return EXIT_SUCCESS;
}
