/* ROCTx markers, from either of the two libraries that provide them. */
#include "agent.h"

THREAD_LOCAL bool in_marker_hook;

void record_marker(enum marker kind, const char *text, word range)
{
    static const char *const names[] = {"mark", "push", "pop", "begin", "stop"};
    char line[1024];
    record("%s number=%lu text=%s", names[kind], range, one_line(text, line, sizeof line));
}

static void enter(struct call *call)
{
    (void)call;
    in_marker_hook = true;
}

static void leave(enum marker kind, word text, word range)
{
    in_marker_hook = false;
    record_marker(kind, (const char *)text, range);
}

static void marked(struct call *call) { leave(MARK, call->args[0], 0); }
static void pushed(struct call *call) { leave(PUSH, call->args[0], 0); }
static void popped(struct call *call) { (void)call, leave(POP, 0, 0); }
static void started(struct call *call) { leave(START, call->args[0], call->result); }
static void stopped(struct call *call) { leave(STOP, 0, call->args[0]); }

HOOK(roctxMarkA, enter, marked)
HOOK(roctxRangePushA, enter, pushed)
HOOK(roctxRangePop, enter, popped)
HOOK(roctxRangeStartA, enter, started)
HOOK(roctxRangeStop, enter, stopped)
