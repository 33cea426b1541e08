// The child's end of the socket. process.py is the other.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>
#include <unwind.h>

#include "channel.h"

extern "C" const char __ehdr_start[] __attribute__((visibility("hidden")));

namespace {
enum Order : uint64_t { RETURN, READ, WRITE, MEASURE, RESERVE, OPEN, CLOSE, DISCARD };
constexpr uint32_t MAX_FRAMES = 32;
constexpr uint64_t SMALLEST_PAGE = 4096;
constexpr int UNBACKED = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

struct Frames {
    uint64_t offsets[MAX_FRAMES];
    uint32_t count;
};

int channel;
pid_t owner;
pthread_mutex_t turn = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;  // a crash in a call is a call too
char crash_stack[1 << 16];

void transfer(bool sends, const void* data, uint64_t size)
{
    for (char* at = (char*)data; size;) {
        ssize_t done = sends ? send(channel, at, size, MSG_NOSIGNAL) : recv(channel, at, size, 0);
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) {
            fputs("npurig: the program has lost its connection to the device\n", stderr);
            _exit(2);
        }
        at += done;
        size -= done;
    }
}

void send_message(const char* name, const uint64_t* words, uint32_t count, const Frames& frames)
{
    const uint32_t sizes[] = {(uint32_t)strlen(name), count, frames.count};
    // In one piece, since each would wake the other process.
    const size_t size = sizeof sizes + sizes[0] + (count + frames.count) * sizeof *words;
    void* const message = __builtin_alloca(size);
    void* end = mempcpy(mempcpy(message, sizes, sizeof sizes), name, sizes[0]);
    if (count) end = mempcpy(end, words, count * sizeof *words);
    mempcpy(end, frames.offsets, frames.count * sizeof *frames.offsets);
    transfer(true, message, size);
}

void acknowledge(uint64_t result) { send_message("", &result, 1, Frames{}); }

_Unwind_Reason_Code add_frame(_Unwind_Context* context, void* to)
{
    Frames& frames = *(Frames*)to;
    int is_exact = 0;
    uint64_t address = _Unwind_GetIPInfo(context, &is_exact);
    frames.offsets[frames.count++] = address - (is_exact ? 0 : 1) - (uint64_t)__ehdr_start;
    return frames.count < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

// A system call would only fail on a bad address. This crashes, which says where, and before any byte is under way.
void touch(char* start, uint64_t size, bool writes)
{
    for (uint64_t at = 0; at < size; at += SMALLEST_PAGE - (uint64_t)(start + at) % SMALLEST_PAGE) {
        char held = *(volatile char*)(start + at);
        if (writes) *(volatile char*)(start + at) = held;
    }
}

void obey(uint64_t order, char* address, uint64_t size)
{
    switch (order) {
    case READ:
    case WRITE:
        touch(address, size, order == WRITE);
        acknowledge(0);
        return transfer(order == READ, address, size);
    case MEASURE: return acknowledge(strlen(address));
    case RESERVE: return acknowledge((uint64_t)mmap(address, size, PROT_NONE, UNBACKED, -1, 0));
    case OPEN: return acknowledge(mprotect(address, size, PROT_READ | PROT_WRITE));
    case CLOSE: return acknowledge(mprotect(address, size, PROT_NONE));
    case DISCARD: return acknowledge((uint64_t)mmap(address, size, PROT_NONE, UNBACKED | MAP_FIXED, -1, 0));
    }
}

void on_crash(int number, siginfo_t* cause, void*)
{
    if (getpid() == owner) npurig::ask("crash", number, cause->si_code > 0 ? cause->si_addr : nullptr);
    raise(number);
}

// Before the constructors of the user's globals.
__attribute__((constructor(101))) void connect_to_parent()
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    owner = getpid();
    channel = atoi(getenv("_NPURIG_CHANNEL"));
    fcntl(channel, F_SETFD, FD_CLOEXEC);
    setvbuf(stdout, nullptr, _IOLBF, 0);  // or a program that is stopped would lose what it has printed
    const int taken_by_python[] = {SIGINT, SIGPIPE, SIGXFSZ}, crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
    for (int number : taken_by_python) signal(number, SIG_DFL);
    const stack_t stack = {crash_stack, 0, sizeof crash_stack};
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = on_crash;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND;
    for (int number : crashes) sigaction(number, &action, nullptr);
}
}  // namespace

uint64_t npurig::exchange(const char* name, const uint64_t* words, uint32_t count, bool with_stack)
{
    if (getpid() != owner) {
        fprintf(stderr, "npurig: %s is not modelled in a forked process\n", name);
        kill(owner, SIGABRT);
        _exit(2);
    }
    Frames frames = {};
    if (with_stack) _Unwind_Backtrace(add_frame, &frames);
    if (!ftrylockfile(stdout)) {  // so that what a kernel prints comes after this
        fflush(stdout);
        funlockfile(stdout);
    }
    pthread_mutex_lock(&turn);
    send_message(name, words, count, frames);
    uint64_t order[3];
    for (transfer(false, order, sizeof order); order[0] != RETURN; transfer(false, order, sizeof order)) {
        obey(order[0], (char*)order[1], order[2]);
    }
    pthread_mutex_unlock(&turn);
    return order[1];
}

// The linker sends the user's calls here, so that a device pointer given to one of these is caught as well.
#define NPURIG_CHECKED(Result, name, parameters, arguments, size, writes) \
    extern "C" Result __real_##name parameters;                           \
    extern "C" Result __wrap_##name parameters                            \
    {                                                                     \
        if (data && (size)) touch((char*)data, 1, writes);                \
        return __real_##name arguments;                                   \
    }
NPURIG_CHECKED(ssize_t, read, (int file, void* data, size_t size), (file, data, size), size, true)
NPURIG_CHECKED(ssize_t, write, (int file, const void* data, size_t size), (file, data, size), size, false)
NPURIG_CHECKED(size_t, fread, (void* data, size_t size, size_t n, FILE* file), (data, size, n, file), size * n, true)
NPURIG_CHECKED(size_t, fwrite, (const void* data, size_t size, size_t n, FILE* file), (data, size, n, file), size * n, false)
