/* The records that are text. */
#include "agent.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINE_BYTES = 2048, LONGEST_TEXT = 4096 };

const char *one_line(const char *text, char *buffer, size_t capacity)
{
    size_t length = 0;
    for (; text && text[length] && length + 1 < capacity; length++)
        buffer[length] = (unsigned char)text[length] < ' ' ? ' ' : text[length];
    buffer[length] = 0;
    return buffer;
}

void write_lines(const char *lines, size_t length)
{
    if (!sink_enter())
        return;
    for (const char *end = lines + length, *line_end; lines < end; lines = line_end + 1) {
        line_end = memchr(lines, '\n', end - lines) ?: end;
        sink_append((struct head){.kind = TEXT}, lines, line_end - lines, PASSING);
    }
    sink_leave();
}

static void write_line(const char *format, va_list values, enum keeping keeping)
{
    char line[LINE_BYTES];
    size_t length = snprintf(line, sizeof line, "hipscope %d %lx %lu ", getpid(), (word)pthread_self(), now_ns());
    length += vsnprintf(line + length, sizeof line - length, format, values);
    emit((struct head){.kind = TEXT}, line, length < sizeof line ? length : sizeof line - 1, keeping);
}

#define RECORDER(name, keeping) \
    void name(const char *format, ...) \
    { \
        va_list values; \
        va_start(values, format); \
        write_line(format, values, keeping); \
        va_end(values); \
    }
RECORDER(record, PASSING)
RECORDER(record_fact, SURVIVING)
RECORDER(record_last, LAST)

void define(const char *format, ...)
{
    char *text;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&text, format, values);
    va_end(values);
    if (length >= 0) {
        emit((struct head){.kind = DEFINITION}, text, length, SURVIVING);
        free(text);
    }
}

word text_number(const char *text)
{
    static struct map defined; /* under the sink's lock */
    char line[LONGEST_TEXT];
    word number = mixed(digest(line, strlen(one_line(text, line, sizeof line))), sink_generation);
    if (!sink_enter())
        return number;
    bool is_new = !map_get(&defined, number);
    map_put(&defined, number, &defined);
    sink_leave();
    if (is_new)
        define("text\n%lu\n%s", number, line);
    return number;
}
