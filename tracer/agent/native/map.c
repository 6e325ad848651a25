/* A hash table with open addressing. When memory runs out it forgets, which costs a detail of the recording. */
#include "agent.h"

#include <stdlib.h>
#include <string.h>

static struct map_slot *slot_for(const struct map *map, word key)
{
    size_t index = key * 0x9e3779b97f4a7c15ul >> 32;
    for (;; index++) {
        struct map_slot *slot = &map->slots[index & (map->capacity - 1)];
        if (!slot->key || slot->key == key)
            return slot;
    }
}

static bool grow(struct map *map)
{
    struct map larger = {.capacity = 256};
    for (size_t i = 0; i < map->capacity; i++)
        larger.count += map->slots[i].value != NULL;
    while (larger.capacity < 4 * larger.count)
        larger.capacity *= 2;
    if (!(larger.slots = calloc(larger.capacity, sizeof *larger.slots)))
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            *slot_for(&larger, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = larger;
    return true;
}

void *map_get(const struct map *map, word key) { return map->capacity ? slot_for(map, key)->value : NULL; }

void map_put(struct map *map, word key, void *value)
{
    if (!key || (!value && !map_get(map, key)) || (2 * map->count >= map->capacity && !grow(map)))
        return;
    struct map_slot *slot = slot_for(map, key);
    map->count += !slot->key;
    *slot = (struct map_slot){key, value};
}

word digest(const void *data, size_t size)
{
    word hash = mixed(0x243f6a8885a308d3, size), piece;
    for (; size >= sizeof piece; size -= sizeof piece, data = (const char *)data + sizeof piece) {
        memcpy(&piece, data, sizeof piece);
        hash = mixed(hash, piece);
    }
    piece = 0;
    memcpy(&piece, data, size);
    return mixed(hash, piece) | 1;
}
