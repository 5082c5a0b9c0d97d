// Tables of pointers that only this file reads, and one that it does not keep
// to itself.

#include "harness.h"

static const char *const names[] = {"one", "two", "three", "four", "five", 0};
static const char *const shared[] = {"a", "b", "c", "d"};
const char *const *volatile escaped = shared;

static word count;
NOINLINE static word once(word x) { return x + 1; }
NOINLINE static word twice(word x) { return x * 2; }

static const struct Entry {
  char tag;
  word (*step)(word);
  word *total;
  const char *name;
} entries[] = {{'o', once, &count, "once"},
               {'t', twice, 0, "twice"},
               {'a', once, &count, "again"},
               {'z', twice, &count, "last"}};

NOINLINE static void list(const char *const *next) {
  for (; *next; ++next)
    show(*next, 0);
}

NOINLINE static const struct Entry *find(word tag) {
  for (const struct Entry *each = entries; each != entries + 4; ++each)
    if ((word)each->tag == tag)
      return each;
  return 0;
}

int main(void) {
  list(names + opaque(0));
  list(names + opaque(3));
  for (word i = opaque(0); i < 4; ++i) {
    const struct Entry *found = find(opaque("zatx"[i]));
    if (found)
      show(found->name, found->step(5) * 4 + 2 * (found->total == &count) +
                            (found->step == twice));
    require(escaped[i] == shared[opaque(i)], "both ways read one pointer");
  }
  return done();
}
