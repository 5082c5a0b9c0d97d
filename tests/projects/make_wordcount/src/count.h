/* Counts the words of a text, whatever their case. */
#ifndef COUNT_H
#define COUNT_H

enum { SLOTS = 64, LONGEST_WORD = 15 };

struct slot {
  char word[LONGEST_WORD + 1];
  unsigned count;
};

struct table {
  struct slot slots[SLOTS];
  unsigned distinct;
};

static inline int slot_is_free(const struct slot *slot) {
  return slot->count == 0;
}

/* Returns 0 if the table is full. */
int table_add(struct table *table, const char *word);
unsigned table_count(struct table *table, const char *word);
const char *table_commonest(const struct table *table);

/* Returns the number of words in the text, or -1 if the table is full. */
int count_words(struct table *table, const char *text);

#endif
