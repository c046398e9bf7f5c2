/// LLVM's OpenMP runtime never frees its bookkeeping.
extern "C" const char* __lsan_default_suppressions() { return "leak:___kmp_allocate"; }  // NOLINT
