// writer ENDING: spools calls from two lines through the collector's own code, with no CUDA, and ends as it is told.
#include <signal.h>

#include "stacks.h"

static launchlint::Spool spool(getenv("LAUNCHLINT_SPOOL"));
static launchlint::Stacks stacks(spool);
static uint64_t clock_ns;

__attribute__((noinline)) void cudaDeviceSynchronize() {
  std::string origin = "wait cudaDeviceSynchronize " + std::to_string(spool.text("")) + " ";
  uint32_t text = spool.text(origin + std::to_string(stacks.current()));
  spool.add({launchlint::Type::call, text, 0, 0, ++clock_ns, ++clock_ns});
}

// Its two callers have one stack pointer and one innermost return address.
__attribute__((noinline)) void helper() {
  cudaDeviceSynchronize();
  asm volatile("");
}

int main(int, char** argv) {
  for (int i = 0; i < 70000; ++i) {
    helper();
    if (i % 1000 == 0) helper();
  }
  printf("%s\n", argv[1]);
  fflush(stdout);
  fputs("to stderr\n", stderr);
  if (argv[1][0] == 'k') raise(SIGKILL);
  spool.close();
  return atoi(argv[1]);
}
