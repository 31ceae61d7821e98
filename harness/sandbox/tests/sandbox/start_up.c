// Works for a while, does what its first argument names, works again, and then checks that it is as a
// new process would be. It prints a random number that it drew after each stretch of work.
#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

// Asking for CPU time would end the start-up, so the test says how many turns are enough.
static unsigned work(long turns) {
    unsigned drawn;
    assert(getrandom(&drawn, sizeof drawn, 0) == sizeof drawn);
    for (volatile long turn = 0; turn < turns; turn++) {}
    return drawn;
}

static pthread_t first;
static volatile sig_atomic_t was_signalled;
static void note(int signal) { was_signalled = signal; }
static void *signal_the_first(void *nothing) {
    assert(pthread_kill(first, SIGUSR1) == 0);
    return nothing;
}

int main(int count, char **arguments) {
    assert(count == 3);
#define IS(name) (strcmp(arguments[1], name) == 0)
    long turns = atol(arguments[2]);
    if (IS("measure")) {
        work(turns);
        return printf("%ld\n", clock()) < 0;
    }
    setvbuf(stdout, NULL, _IONBF, 0);
    signal(SIGUSR1, note);
    puts("starting");
    int log = open("log", O_WRONLY | O_CREAT | O_APPEND, 0644);
    assert(write(log, "s", 1) == 1 && close(log) == 0);
    unsigned early = work(turns);
    // Each of these is the first call after the work, and stays open.
    if (IS("socket")) assert(socket(AF_INET, SOCK_STREAM, 0) >= 0);
    if (IS("epoll")) assert(epoll_create1(0) >= 0);
    if (IS("new file")) assert(open("new", O_WRONLY | O_CREAT, 0644) >= 0);
    close(open("/dev/null", O_RDONLY));

    pid_t id = IS("id") ? getpid() : IS("given id") ? atoi(getenv("ID")) : 0;
    int file = IS("file") ? open("log", O_RDONLY) : -1;
    int *shared = IS("shared") ? mmap(NULL, 4, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) : NULL;
    pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    pthread_mutex_t *mutex = IS("recursive mutex") ? &recursive : IS("checked mutex") ? &checked : NULL;
    pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    if (mutex) pthread_mutex_lock(mutex);
    if (IS("write lock")) pthread_rwlock_wrlock(&lock);
    if (IS("alarm")) alarm(1000);
    if (IS("real file")) assert(mkdir(getenv("REAL"), 0755) == 0);
    unsigned late = work(turns);
    close(open("/dev/null", O_RDONLY));
    double before = now();

    // The start-up ends here at the latest.
    usleep(1);
    double waited = now() - before;
    char byte;
    if (id) assert(id == getpid());
    if (file >= 0) assert(read(file, &byte, 1) == 1);
    if (shared) assert((*shared)++ == 0);
    if (mutex) assert(pthread_mutex_unlock(mutex) == 0);
    if (IS("write lock")) assert(pthread_rwlock_unlock(&lock) == 0 && pthread_rwlock_trywrlock(&lock) == 0);
    if (IS("alarm")) assert(alarm(0) > 0);
    if (IS("real file")) assert(rmdir(getenv("REAL")) == 0);

    assert(getpgrp() == getpid());
    pthread_t second;
    first = pthread_self();
    assert(pthread_create(&second, NULL, signal_the_first, NULL) == 0 && pthread_join(second, NULL) == 0);
    assert(was_signalled);
    assert(system("printf t >>log && test $(cat log) = st") == 0);
    fprintf(stderr, "%u %u %.0f\n", early, late, waited);
    if (IS("stay")) return system("sleep 1000 & echo started; sleep 1000");
}
