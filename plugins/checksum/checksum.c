// Returns the size and the CRC-32 of any payload: 123456789 gives {"bytes":9,"crc32":"cbf43926"}.

#include <inttypes.h>
#include <stdio.h>

// Ends the job as dead. Any other failure retries.
#define FATAL 65

int main(void) {
    uint32_t crc = UINT32_MAX;
    size_t size = 0;
    for (int byte; (byte = getchar()) != EOF; size++) {
        crc ^= (uint32_t)byte;
        for (int bit = 0; bit < 8; bit++) {
            crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320 : 0);
        }
    }
    if (size == 0) {
        fputs("the job has no payload\n", stderr);
        return FATAL;
    }
    printf("{\"bytes\":%zu,\"crc32\":\"%08" PRIx32 "\"}", size, ~crc);
    return 0;
}
