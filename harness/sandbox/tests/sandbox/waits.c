/* Waits 1000 seconds in each way that C has, and fails unless each wait takes that long and ends as it should. */
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define LONG 1000
/* musl comes without the kernel's headers. */
#define FUTEX_WAIT 0
#ifdef __GLIBC__
#define SELECT_TELLS_REST 1
#else
#define SELECT_TELLS_REST 0
#endif
#define WAITS(condition)                                                                         \
    do {                                                                                         \
        double started = now();                                                                  \
        int held = (condition);                                                                  \
        double took = now() - started;                                                           \
        if (!held || took < LONG || took > LONG + 100) {                                         \
            printf("%s: held %d, errno %d, took %f s\n", #condition, held, errno, took);         \
            exit(1);                                                                             \
        }                                                                                        \
    } while (0)

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static struct timespec *later(clockid_t clock) {
    static struct timespec time;
    clock_gettime(clock, &time);
    time.tv_sec += LONG;
    return &time;
}

static sigjmp_buf escape;
static void ignore(int signal) {}
static void leave(int signal) { siglongjmp(escape, 1); }
static void *sleep_for_ever(void *unused) { for (;;) sleep(100 * LONG); }

int main(void) {
    struct timespec length = {LONG, 0}, twice = {2 * LONG, 0}, rest;
    struct timeval coarse = {LONG, 0};
    struct itimerspec once = {.it_value = length}, half = {{LONG / 2, 0}, {LONG / 2, 0}};
    struct epoll_event event;
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    pthread_condattr_t monotonic;
    pthread_t thread;
    sigset_t all, none;
    timer_t timer;
    sem_t semaphore;
    fd_set set;
    uint64_t ticks;
    int pair[2], word = 0, epoll = epoll_create1(0), fd = timerfd_create(CLOCK_MONOTONIC, 0);
    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    sigfillset(&all);
    sigemptyset(&none);
    sem_init(&semaphore, 0, 0);
    FD_ZERO(&set);
    FD_SET(pair[0], &set);

    WAITS(sleep(LONG) == 0);
    WAITS(usleep(LONG * 1000000) == 0);
    WAITS(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, later(CLOCK_REALTIME), NULL) == 0);
    WAITS(poll(NULL, 0, LONG * 1000) == 0);
    WAITS(ppoll(NULL, 0, &length, &all) == 0);
    WAITS(setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &coarse, sizeof coarse) == 0 && read(pair[0], &word, 1) == -1 && errno == EAGAIN);
    WAITS(select(pair[0] + 1, &set, NULL, NULL, &coarse) == 0 && !FD_ISSET(pair[0], &set) && (coarse.tv_sec == 0 || !SELECT_TELLS_REST));
    WAITS(epoll_wait(epoll, &event, 1, LONG * 1000) == 0);
    WAITS(sem_timedwait(&semaphore, later(CLOCK_REALTIME)) == -1 && errno == ETIMEDOUT);
    WAITS(syscall(SYS_futex, &word, FUTEX_WAIT, 0, &length) == -1 && errno == ETIMEDOUT);

    pthread_mutex_lock(&mutex);
    WAITS(pthread_cond_timedwait(&condition, &mutex, later(CLOCK_REALTIME)) == ETIMEDOUT);
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&condition, &monotonic);
    WAITS(pthread_cond_timedwait(&condition, &mutex, later(CLOCK_MONOTONIC)) == ETIMEDOUT);
    WAITS(pthread_mutex_timedlock(&mutex, later(CLOCK_REALTIME)) == ETIMEDOUT);
    pthread_create(&thread, NULL, sleep_for_ever, NULL);
    WAITS(pthread_timedjoin_np(thread, NULL, later(CLOCK_REALTIME)) == ETIMEDOUT);
    WAITS(pthread_cancel(thread) == 0 && pthread_join(thread, NULL) == 0 && sleep(LONG) == 0);

    signal(SIGALRM, ignore);
    WAITS(alarm(LONG) == 0 && pause() == -1);
    WAITS(alarm(LONG) == 0 && nanosleep(&twice, &rest) == -1 && errno == EINTR && rest.tv_sec > LONG - 100 && rest.tv_sec <= LONG);
    WAITS(alarm(2 * LONG) == 0 && sleep(LONG) == 0 && LONG - alarm(0) < 100);
    timer_create(CLOCK_MONOTONIC, NULL, &timer);
    WAITS(timer_settime(timer, 0, &once, NULL) == 0 && sigsuspend(&none) == -1);
    WAITS(timerfd_settime(fd, TFD_TIMER_ABSTIME, &(struct itimerspec){.it_value = *later(CLOCK_MONOTONIC)}, NULL) == 0 && read(fd, &ticks, 8) == 8);
    WAITS(timerfd_settime(fd, 0, &half, NULL) == 0 && read(fd, &ticks, 8) == 8 && read(fd, &ticks, 8) == 8 && close(fd) == 0);

    signal(SIGALRM, leave);
    alarm(1);
    if (!sigsetjmp(escape, 1)) sleep(LONG / 2);
    WAITS(sleep(LONG) == 0);

    sigprocmask(SIG_BLOCK, &all, NULL);
    WAITS(sigtimedwait(&all, NULL, &length) == -1 && errno == EAGAIN);
    WAITS(signal(SIGURG, SIG_DFL) != SIG_ERR && sleep(LONG) == 0 && sigprocmask(SIG_BLOCK, NULL, &all) == 0 && sigismember(&all, SIGURG));
}
