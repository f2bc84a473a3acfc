/* libFuzzer's entry: the input becomes the state file, under a running client.
 *
 * Each setter checks the file as Init does.
 *
 * It is two bytes that pick arguments and functions, the file's header, and the live buffer.
 */
#include <unistd.h>

#include "calls.h"

#define RECORDS_AT (2 + sizeof(struct decaf_header))
#define LONGEST (128 << 10)

static char *file;
uint32_t decaf_adler32(const unsigned char *data, size_t size);

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    int descriptor = open(getenv("FUZZED_STATE"), O_RDWR);
    file = mmap(NULL, DECAF_FILE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    CHECK(file != MAP_FAILED);
    open_handles();
    damaged = true;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < RECORDS_AT || size > LONGEST) return -1;
    memcpy(file, data + 2, sizeof(struct decaf_header));
    char *buffer =
        file + DECAF_PAGE_SIZE + ((struct decaf_header *)file)->generation % 2 * DECAF_BUFFER_SIZE;
    memset(buffer, 0, LONGEST);
    memcpy(buffer, data + RECORDS_AT, size - RECORDS_AT);
    while (clear_stalls(buffer)) continue;
    struct decaf_snapshot *snapshot = (struct decaf_snapshot *)buffer;
    if (data[0] < 250 && snapshot->size <= LONGEST)
        snapshot->checksum = decaf_adler32((const void *)(snapshot + 1), snapshot->size);

    trial.gpu = (nvmlDevice_t[]){gpu, mig_gpu, mig_device}[data[0] % 3];
    trial.version = 1 + data[0] / 3 % 3;
    trial.choice = data[0] / 9 % 4;
    trial.capacity = data[0] / 36 % 2 ? 320 : 3;
    trial.mask = 31;
    trial.share = data[1] & 31;
    call_everything();
    return 0;
}
