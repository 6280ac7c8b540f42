/* The functions that libFuzzer calls. */
#ifndef HGC_TESTS_FUZZ_FUZZER_H
#define HGC_TESTS_FUZZ_FUZZER_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

#endif
