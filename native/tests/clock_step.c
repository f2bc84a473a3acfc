/* A preload that moves the date by the seconds in the file $CLOCK_STEP, and no other clock.
 *
 * Containers cannot set the date, and libfaketime breaks Python's sleep.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = syscall(SYS_clock_gettime, clock, now);
    long seconds;
    if (clock != CLOCK_REALTIME && clock != CLOCK_REALTIME_COARSE) return result;
    FILE *file = fopen(getenv("CLOCK_STEP"), "r");
    if (file && fscanf(file, "%ld", &seconds) == 1) now->tv_sec += seconds;
    if (file) fclose(file);
    return result;
}
