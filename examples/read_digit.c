/* Describes a quantised model, reads a digit with it, and shows where its layers ran.
 *
 *   cc examples/read_digit.c $(pkg-config --cflags --libs lamina-c) -o read_digit
 *   ./read_digit examples/digits/digits.tflite
 */

#include <lamina/c.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 16, DIGITS = 10 };

/* clang-format off */
static const char kPicture[SIDE * SIDE + 1] =
    "                "
    "                "
    "   ##########   "
    "   ##########   "
    "          ###   "
    "          ##    "
    "         ###    "
    "         ##     "
    "        ###     "
    "        ##      "
    "       ###      "
    "       ##       "
    "      ###       "
    "      ##        "
    "                "
    "                ";
/* clang-format on */

static void check(lamina_status status) {
  if (status == LAMINA_OK) return;
  fprintf(stderr, "%s: %s\n", lamina_status_name(status), lamina_last_error());
  exit(EXIT_FAILURE);
}

static void print_port(const char* role, const lamina_port* port) {
  const lamina_shape* shape = &port->info.shape;
  printf("%s %s: %s [", role, port->name, lamina_type_name(port->info.type));
  for (int32_t axis = 0; axis < shape->rank; ++axis)
    printf("%s%lld", axis > 0 ? ", " : "", (long long)shape->extents[axis]);
  puts("]");
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s MODEL\n", argv[0]);
    return EXIT_FAILURE;
  }
  lamina_options* options;
  lamina_model* model;
  check(lamina_options_create(&options));
  check(lamina_options_set_threads(options, 1));
  check(lamina_model_load(argv[1], options, &model));
  lamina_options_free(options);

  const lamina_model_info* info;
  check(lamina_model_describe(model, &info));
  for (size_t i = 0; i < info->input_count; ++i) print_port("input", &info->inputs[i]);
  for (size_t i = 0; i < info->output_count; ++i) print_port("output", &info->outputs[i]);

  /* The model takes int8 codes, so the picture is quantised with the input's own scale. */
  float ink[SIDE * SIDE];
  int8_t codes[SIDE * SIDE];
  for (int i = 0; i < SIDE * SIDE; ++i) ink[i] = kPicture[i] == '#' ? 1.0F : 0.0F;
  const lamina_tensor picture = {.info = {.type = LAMINA_FLOAT32, .shape = {4, {1, SIDE, SIDE, 1}}},
                                 .data = ink,
                                 .bytes = sizeof ink};
  const lamina_tensor input = {info->inputs[0].info, codes, sizeof codes};
  check(lamina_tensor_convert(&picture, input.info.type, &input.info.quantization,
                              &(lamina_buffer){codes, sizeof codes}));

  lamina_session* session;
  lamina_tensor output;
  check(lamina_session_create(model, &session));
  check(lamina_session_run(session, &input, 1, &output, 1));

  float scores[DIGITS] = {0};
  check(lamina_tensor_convert(&output, LAMINA_FLOAT32, NULL,
                              &(lamina_buffer){scores, sizeof scores}));
  int best = 0;
  for (int digit = 1; digit < DIGITS; ++digit) {
    if (scores[digit] > scores[best]) best = digit;
  }
  printf("it is a %d, with probability %.3f\n", best, scores[best]);

  lamina_report* report;
  check(lamina_session_explain(session, &report));
  for (size_t i = 0; i < report->layer_count; ++i)
    printf("%s ran on %s\n", report->layers[i].type, report->layers[i].backend);

  lamina_report_free(report);
  lamina_session_free(session);
  lamina_model_free(model);
  return EXIT_SUCCESS;
}
