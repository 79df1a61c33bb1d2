/* Executions of one compilation on many threads, for ThreadSanitizer. The rest of NNAPI's tests are
 * in Python, which cannot load a sanitized library. */

#include <NeuralNetworks.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { kThreads = 8, kRounds = 50 };

#define REQUIRE(holds) ((holds) ? (void)0 : (fprintf(stderr, "not true: %s\n", #holds), exit(1)))
#define CALL(function, ...) \
  REQUIRE(ANeuralNetworks##function(__VA_ARGS__) == ANEURALNETWORKS_NO_ERROR)

static ANeuralNetworksCompilation* compilation;

/* Odd rounds run on a thread of the library's. */
static void* execute(void* number) {
  for (int round = 0; round < kRounds; ++round) {
    const float input[2] = {(float)(intptr_t)number, (float)-round};
    float output[2] = {-1, -1};
    ANeuralNetworksExecution* execution;
    CALL(Execution_create, compilation, &execution);
    CALL(Execution_setInput, execution, 0, NULL, input, sizeof input);
    CALL(Execution_setOutput, execution, 0, NULL, output, sizeof output);
    if (round % 2 == 0) {
      CALL(Execution_compute, execution);
    } else {
      ANeuralNetworksEvent* event;
      CALL(Execution_startCompute, execution, &event);
      CALL(Event_wait, event);
      ANeuralNetworksEvent_free(event);
    }
    ANeuralNetworksExecution_free(execution);
    REQUIRE(output[0] == input[0] && output[1] == 0);
  }
  return NULL;
}

int main(void) {
  const ANeuralNetworksOperandType pair = {ANEURALNETWORKS_TENSOR_FLOAT32, 1, (uint32_t[]){2}, 0,
                                           0};
  const uint32_t input = 0;
  const uint32_t output = 1;
  ANeuralNetworksModel* model;
  CALL(Model_create, &model);
  CALL(Model_addOperand, model, &pair);
  CALL(Model_addOperand, model, &pair);
  CALL(Model_addOperation, model, ANEURALNETWORKS_RELU, 1, &input, 1, &output);
  CALL(Model_identifyInputsAndOutputs, model, 1, &input, 1, &output);
  CALL(Model_finish, model);
  CALL(Compilation_create, model, &compilation);
  CALL(Compilation_finish, compilation);

  pthread_t threads[kThreads];
  for (intptr_t i = 0; i < kThreads; ++i)
    REQUIRE(pthread_create(&threads[i], NULL, execute, (void*)i) == 0);
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
  ANeuralNetworksCompilation_free(compilation);
  ANeuralNetworksModel_free(model);
  return 0;
}
