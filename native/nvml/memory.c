/* Frame buffer and BAR1 sizes. */
#include "answer.h"

GETTER(nvmlDeviceGetMemoryBusWidth, FACT, unsigned, gpu->memory_memory_bus_width)

/* Version 1 has no `reserved`, and the driver counts that memory as used. */
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *out) {
    ANSWER(READING, device, out,
           FILL(gpu->memory_total_bytes != ABSENT, out, gpu->memory_total_bytes,
                or_else(gpu->memory_free_bytes, 0),
                add(or_else(gpu->memory_used_bytes, 0), gpu->memory_reserved_bytes)))
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *out) {
    ANSWER(READING, device, out,
           IF_VERSION(out, 2,
                      FILL(gpu->memory_total_bytes != ABSENT, out, out->version,
                           gpu->memory_total_bytes, or_else(gpu->memory_reserved_bytes, 0),
                           or_else(gpu->memory_free_bytes, 0), or_else(gpu->memory_used_bytes, 0))))
}

nvmlReturn_t nvmlDeviceGetBAR1MemoryInfo(nvmlDevice_t device, nvmlBAR1Memory_t *out) {
    ANSWER(READING, device, out,
           FILL(gpu->bar1_memory_total_bytes != ABSENT, out, gpu->bar1_memory_total_bytes,
                or_else(gpu->bar1_memory_free_bytes, 0), or_else(gpu->bar1_memory_used_bytes, 0)))
}
