/* The line to the launcher's planner. It gets a copy of each record, and answers each question with a plan. */
#include "values.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

enum { PATIENCE_S = 120 };

static enum { UNKNOWN, WANTED, CONNECTED, ABSENT } state;
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static int line;
static ino_t line_inode;
static uint8_t unsent[2 * LARGEST_RECORD];
static size_t unsent_bytes;

bool has_planner(void)
{
    if (LOAD(state) == UNKNOWN) {
        const char *name = getenv("HIPSCOPE_VALUES");
        strncpy(address.sun_path + 1, name ?: "", sizeof address.sun_path - 2);
        STORE(state, name && *name && recording_folder() ? WANTED : ABSENT);
    }
    return LOAD(state) != ABSENT;
}

static ino_t inode_of(int file)
{
    struct stat status;
    return fstat(file, &status) == 0 ? status.st_ino : 0;
}

static void forget_parent(void)
{
    if (state == CONNECTED && inode_of(line) == line_inode)
        close(line);
    state = state == CONNECTED ? WANTED : state;
    unsent_bytes = 0;
}

__attribute__((constructor)) static void prepare(void)
{
    if (has_planner())
        pthread_atfork(NULL, NULL, forget_parent);
}

/* Anyone could take the name once the launcher has ended. */
static bool connect_to_planner(void)
{
    struct ucred peer;
    struct timeval patience = {PATIENCE_S, 0};
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1);
    line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    line_inode = inode_of(line);
    setsockopt(line, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(line, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    return connect(line, (struct sockaddr *)&address, size) == 0 &&
           getsockopt(line, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 && peer.uid == geteuid();
}

static bool transfer(void *data, size_t size, bool is_sent)
{
    for (ssize_t done; size && LOAD(state) == CONNECTED;)
        if ((done = is_sent ? send(line, data, size, MSG_NOSIGNAL) : recv(line, data, size, 0)) > 0)
            data = (uint8_t *)data + done, size -= done;
        else if (done == 0 || errno != EINTR)
            STORE(state, ABSENT);
    return !size;
}

void flush_to_planner(void)
{
    int error = errno;
    if (state == WANTED)
        STORE(state, connect_to_planner() ? CONNECTED : ABSENT);
    else if (inode_of(line) != line_inode) /* the program has closed it, and may have used the number again */
        STORE(state, ABSENT);
    transfer(unsent, unsent_bytes, true);
    unsent_bytes = 0;
    errno = error;
}

void copy_to_planner(struct head head, const void *payload, size_t size)
{
    if (!has_planner() || head.kind == DISPATCH || head.kind == RAN)
        return;
    head.words = (size + sizeof(word) - 1) / sizeof(word);
    size_t padded = head.words * sizeof(word);
    if (unsent_bytes + sizeof head + padded > sizeof unsent)
        flush_to_planner();
    memcpy(memset(mempcpy(unsent + unsent_bytes, &head, sizeof head), 0, padded), payload, size);
    unsent_bytes += sizeof head + padded;
}

struct plan *await_plan(void)
{
    struct plan head, *plan;
    if (!transfer(&head, sizeof head, false) || !(plan = malloc(sizeof head + head.count * sizeof(struct range))))
        return STORE(state, ABSENT), NULL;
    *plan = head;
    if (transfer(plan->ranges, head.count * sizeof(struct range), false))
        return plan;
    free(plan);
    return NULL;
}
