// Functions that are equal or nearly so, ones that only jump to another, and
// tables of small numbers.

#include "harness.h"

#define LOCAL static NOINLINE

static word first_total, second_total;
static word (*volatile current)(word, word *);

LOCAL word twice(word x) { return opaque(x) * 2; }
LOCAL word negated(word x) { return -opaque(x); }

#define ALIKE(name, total, limit, step, label)                                 \
  LOCAL word name(word x, word *out) {                                         \
    for (word i = 0; i < opaque(3); ++i) {                                     \
      x = x * 5 + (opaque(x) >> 3) + total;                                    \
      if ((x & 255) > limit)                                                   \
        *out ^= step(x + i);                                                   \
      total += opaque(x ^ *out) & 0xffff;                                      \
      x -= opaque(total * i) | opaque(x << 2) >> (i + 1);                      \
      out[1] += opaque(x * x) ^ opaque(out[1] * 9 + (x >> 7));                 \
    }                                                                          \
    show(label, total);                                                        \
    return x;                                                                  \
  }
ALIKE(plain, first_total, 100, twice, "plain")
ALIKE(equal, first_total, 100, twice, "plain")
ALIKE(compared, first_total, 100, twice, "plain")
ALIKE(compared_too, first_total, 100, twice, "plain")
ALIKE(other_limit, first_total, 7, twice, "plain")
ALIKE(other_total, second_total, 100, twice, "plain")
ALIKE(other_callee, first_total, 100, negated, "plain")
ALIKE(other_label, second_total, 100, negated, "other")

#define STATE(name, next)                                                      \
  LOCAL word name(word x, word *out) {                                         \
    show("own", current == name);                                              \
    for (word i = 0; i < x; ++i)                                               \
      out[i & 1] += opaque(out[0] * 7 + i) ^ opaque(x * i + (out[1] >> 3));    \
    for (word i = 1; i < x; i *= 2)                                            \
      out[1] -= opaque(out[1] * 11 - i) & opaque(x << i);                      \
    current = next;                                                            \
    return out[0] + out[1];                                                    \
  }
STATE(last, last)
STATE(middle, last)
STATE(start, middle)

// Only the numbers of their cases differ, and then only what they promise.
#define SWITCH(name, a)                                                        \
  LOCAL word name(word x) {                                                    \
    switch (x) {                                                               \
    case a:                                                                    \
      return twice(x) + 1;                                                     \
    case 20:                                                                   \
      return negated(x) + 2;                                                   \
    }                                                                          \
    return opaque(x) + 3;                                                      \
  }
SWITCH(takes_one, 1)
SWITCH(takes_two, 2)
LOCAL int grows(int x) { return x + (int)opaque(x) > x; }
LOCAL int may_wrap(int x) {
  return (int)((unsigned)x + (unsigned)opaque(x)) > x;
}

LOCAL word scaled(word x, word by) { return opaque(x) * by + first_total; }
LOCAL word near(word x) { return scaled(x + 1, x); }
LOCAL word nearer(word x) { return near(x * 3); }
LOCAL word either(word x) {
  return x & 1 ? nearer(x >> 1) : scaled(x, 123456789);
}

static const int small[] = {0, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144, 233};
static const int below[] = {-128, 127, -1,  0,  4,   -4, 9,
                            -9,   16,  -16, 25, -25, 1};
static const int mixed[] = {-1, 200, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13};
static const long long square[3][40] = {{1, 65535}, {2, 3, 4}, {[39] = 77}};
static const int ended[] = {9, 8, 7, 6, 5, 4, 3, 2, 1, 2, 3, 4, 5, 6, 7, 0};
static const int ended_too[] = {300, 2, 3, 4, 5, 6, 7, 8, 9, 0};
static const unsigned in_bytes[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13};

LOCAL word sum(const int *next) {
  word total = 0;
  while (*next)
    total = total * 3 + *next++;
  return total;
}

int main(void) {
  word out[2] = {opaque(1), opaque(2)};
  for (word i = opaque(0); i < 3; ++i) {
#define TRY(name) show(#name, name(i + 1, out) + out[0] + out[1])
    TRY(plain), TRY(equal), TRY(compared), TRY(compared_too), TRY(other_limit);
    TRY(other_total), TRY(other_callee), TRY(other_label);
    show("cases", takes_one(i) * 100 + takes_two(i));
    show("jumps", either(i) + nearer(i) + near(i));
  }
  require(opaque((word)compared) != opaque((word)compared_too),
          "equal functions keep their addresses");
  show("wraps", grows(opaque(5)) * 2 + may_wrap(opaque(0x7fffffff)));
  show("states", start(4, out));
  for (word i = 0; i < 3; ++i)
    show("state", current(5 + i, out));
  for (word i = opaque(0); i < 13; ++i) {
    show("small", small[i]), show("below", below[i]), show("mixed", mixed[i]);
    show("square", square[i & 1][i >> 1] + square[2][i + 27]);
    show("bytes", in_bytes[i] + ((const unsigned char *)in_bytes)[i]);
  }
  show("sums", sum(ended + opaque(1)) + sum(ended_too) + sum(ended + 4));
  return done();
}
