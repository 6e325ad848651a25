/* Under --keep-last, the records that the rest would make no sense without: definitions, the calls that have not
 * returned, and the births of what is still alive. They are kept in the order that they were written. */
#include "agent.h"

#include <stdlib.h>
#include <string.h>

struct survivor *oldest_survivor;
static struct survivor *newest;
static struct map named;

struct survivor *add_survivor(struct head head, const void *payload)
{
    struct survivor *survivor = malloc(sizeof *survivor + head.words * sizeof(word));
    if (!survivor)
        return NULL;
    *survivor = (struct survivor){newest, NULL, NULL, head};
    memcpy(survivor->payload, payload, head.words * sizeof(word));
    *(newest ? &newest->next : &oldest_survivor) = survivor;
    return newest = survivor;
}

void drop_survivor(struct survivor *survivor)
{
    if (!survivor)
        return;
    *(survivor->previous ? &survivor->previous->next : &oldest_survivor) = survivor->next;
    *(survivor->next ? &survivor->next->previous : &newest) = survivor->previous;
    drop_survivor(survivor->partner);
    free(survivor);
}

void name_survivor(word key, struct survivor *survivor)
{
    drop_survivor(map_get(&named, key));
    map_put(&named, key, survivor);
}

void forget_survivors(void)
{
    oldest_survivor = newest = NULL;
    named = (struct map){0};
}
