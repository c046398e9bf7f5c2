#include "abrupt/cli.hpp"

int main(int argc, char** argv) { return abrupt::cli(argc, argv); }
