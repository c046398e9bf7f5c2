#include <cstdlib>
#include <iostream>

#include "abrupt/cli.hpp"

int main(int argc, char** argv) {
  const int status = abrupt::cli(argc, argv);
  std::cout.flush();
  std::quick_exit(status);  // LibTorch's destructors would take a third of a short command's time
}
