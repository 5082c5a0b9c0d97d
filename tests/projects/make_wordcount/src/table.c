#include "count.h"

#include <string.h>

static unsigned mix(unsigned sum, unsigned char byte) {
  return (sum ^ byte) * 16777619u;
}

static unsigned hash(const char *word) {
  unsigned sum = 2166136261u;
  while (*word)
    sum = mix(sum, (unsigned char)*word++);
  return mix(sum, sum >> 24);
}

static struct slot *probe(struct table *table, const char *word) {
  unsigned at = hash(word) % SLOTS;
  while (!slot_is_free(&table->slots[at]) &&
         strcmp(table->slots[at].word, word) != 0)
    at = (at + 1) % SLOTS;
  return &table->slots[at];
}

int table_add(struct table *table, const char *word) {
  struct slot *slot = probe(table, word);
  if (slot_is_free(slot)) {
    /* One slot stays free, so that a probe always ends. */
    if (table->distinct == SLOTS - 1)
      return 0;
    strncpy(slot->word, word, LONGEST_WORD);
    table->distinct++;
  }
  slot->count++;
  return 1;
}

unsigned table_count(struct table *table, const char *word) {
  return probe(table, word)->count;
}

const char *table_commonest(const struct table *table) {
  const struct slot *best = table->slots;
  for (unsigned at = 1; at < SLOTS; at++)
    if (table->slots[at].count > best->count)
      best = &table->slots[at];
  return best->word;
}
