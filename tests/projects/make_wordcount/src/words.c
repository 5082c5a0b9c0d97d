#include "count.h"

static int between(char c, char low, char high) {
  return low <= c && c <= high;
}

static char lower(char c) { return between(c, 'A', 'Z') ? c - 'A' + 'a' : c; }

static int is_letter(char c) { return between(lower(c), 'a', 'z'); }

static const char *skip_gap(const char *text) {
  while (*text && !is_letter(*text))
    text++;
  return text;
}

static const char *read_word(const char *text, char *word) {
  unsigned length = 0;
  for (; is_letter(*text); text++)
    if (length < LONGEST_WORD)
      word[length++] = lower(*text);
  word[length] = '\0';
  return text;
}

int count_words(struct table *table, const char *text) {
  char word[LONGEST_WORD + 1];
  int total = 0;
  for (text = skip_gap(text); *text; text = skip_gap(text), total++) {
    text = read_word(text, word);
    if (!table_add(table, word))
      return -1;
  }
  return total;
}
