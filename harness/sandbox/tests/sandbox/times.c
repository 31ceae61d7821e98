/* Reads the time in each way that C has, around long sleeps, and fails unless every reading is on the trial's clock
   and CPU time has stood still. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define LONG 1000
#define HOLDS(condition)                                                                         \
    if (!(condition)) {                                                                          \
        puts(#condition);                                                                        \
        exit(1);                                                                                 \
    }
#define IS_LONG(seconds) HOLDS((seconds) >= LONG - 1 && (seconds) < LONG + 100)

static long seconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec;
}

static void *sleep_on_cpu_time(void *unused) {
    clock_nanosleep(CLOCK_PROCESS_CPUTIME_ID, 0, &(struct timespec){60, 0}, NULL);
    abort();
}

int main(void) {
    struct timespec exact;
    struct timeval day;
    struct stat old, new;
    struct tms spent;
    struct itimerval minute = {.it_value = {60, 0}};
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    pthread_t thread;
    timer_t timer;
    int flag = 0, server = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    long date = seconds_on(CLOCK_REALTIME), uptime = seconds_on(CLOCK_BOOTTIME), ticks = times(&spent);

    /* Any of these would end the program if it fired. */
    HOLDS(timer_create(CLOCK_PROCESS_CPUTIME_ID, NULL, &timer) == 0);
    HOLDS(timer_settime(timer, 0, &(struct itimerspec){.it_value = {60, 0}}, NULL) == 0);
    HOLDS(setitimer(ITIMER_VIRTUAL, &minute, NULL) == 0 && setitimer(ITIMER_PROF, &minute, NULL) == 0);
    pthread_create(&thread, NULL, sleep_on_cpu_time, NULL);

    close(creat("old", 0600));
    /* The child's end is a signal that the parent ignores, and that still interrupts a traced sleep. */
    if (fork() == 0) _exit(sleep(LONG / 2));
    sleep(LONG);
    IS_LONG(seconds_on(CLOCK_REALTIME) - date);
    IS_LONG(seconds_on(CLOCK_BOOTTIME) - uptime);
    IS_LONG(time(NULL) - date);
    IS_LONG((gettimeofday(&day, NULL), day.tv_sec - date));
    IS_LONG((syscall(SYS_clock_gettime, CLOCK_REALTIME, &exact), exact.tv_sec - date));
    IS_LONG((times(&spent) - ticks) / sysconf(_SC_CLK_TCK));
    HOLDS(seconds_on(CLOCK_PROCESS_CPUTIME_ID) < 60);
    HOLDS(fstat(creat("new", 0600), &new) == 0 && stat("old", &old) == 0);
    IS_LONG(new.st_mtime - old.st_mtime);
    IS_LONG(time(NULL) - old.st_mtime);

    HOLDS(timer_settime(timer, TIMER_ABSTIME, &(struct itimerspec){.it_value = {60, 0}}, NULL) == 0);
    sleep(LONG);

    HOLDS(bind(server, (void *)&address, size) == 0 && listen(server, 1) == 0);
    HOLDS(getsockname(server, (void *)&address, &size) == 0 && connect(client, (void *)&address, size) == 0);
    size = sizeof flag;
    HOLDS(getsockopt(client, IPPROTO_TCP, TCP_NODELAY, &flag, &size) == 0 && flag);
}
