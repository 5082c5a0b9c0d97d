#include "count.h"

#include <stdio.h>
#include <string.h>

static int failures;

static void check(int holds, const char *what) {
  if (!holds) {
    printf("failed: %s\n", what);
    failures++;
  }
}

int main(void) {
  static struct table table;
  check(count_words(&table, "The cat, the dog and THE other cat.") == 8, "sum");
  check(table.distinct == 5, "distinct words");
  check(table_count(&table, "cat") == 2, "a known word");
  check(table_count(&table, "fish") == 0, "an unknown word");
  check(strcmp(table_commonest(&table), "the") == 0, "the commonest word");
  if (failures == 0)
    puts("ok");
  return failures;
}
