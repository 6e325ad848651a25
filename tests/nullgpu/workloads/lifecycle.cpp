// Launches a kernel, and then behaves as processes do.
//   lifecycle echo|wait|fork|handled
//   echo     copies a line from stdin to stdout, writes to stderr, and exits with 3
//   wait     prints its pid and waits for the kernel, which NULLGPU_KERNEL_US can make a hang
//   fork     has one child that exits with 7 and one that runs a shell, and launches again
//   handled  survives a SIGSEGV by its own handler, as a Java runtime does
#include "common.h"

#include <csetjmp>
#include <csignal>
#include <iostream>
#include <sys/wait.h>
#include <unistd.h>

__global__ void tick(int* counter) { *counter = 1; }

static sigjmp_buf recovery;

int main(int argc, char** argv) {
    auto mode = Arguments{argc, argv}.choice(1, {"echo", "wait", "fork", "handled"});
    if (mode == "handled") std::signal(SIGSEGV, [](int) { siglongjmp(recovery, 1); });
    int* counter = device_array<int>(1);
    tick<<<1, 1>>>(counter);

    if (mode == "echo") {
        std::string line;
        std::getline(std::cin, line);
        std::cout << "out: " << line << std::endl;
        std::fprintf(stderr, "err: %s\n", line.c_str());
    } else if (mode == "wait") {
        std::cout << getpid() << std::endl;
    } else if (mode == "fork") {
        int status;
        if (fork() == 0) _exit(7);
        CHECK(wait(&status) < 0 || WEXITSTATUS(status) != 7);
        CHECK(std::system("true"));
        tick<<<1, 1>>>(counter);
    } else if (!sigsetjmp(recovery, 1)) {
        *reinterpret_cast<volatile int*>(8) = 0;
    }
    CHECK(hipDeviceSynchronize());
    return mode == "echo" ? 3 : 0;
}
