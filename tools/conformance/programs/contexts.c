// Local functions that hand a pointer on, in every kind of frame and call.

#include "harness.h"
#include <stdarg.h>

#define LOCAL static NOINLINE
#define SPEND(c) (add(c, 1), add(c, 2), add(c, 3), add(c, 4))

typedef struct Context {
  word total, steps;
  struct Context *next;
} Context;
typedef struct {
  word parts[6];
} Wide;

LOCAL word add(Context *c, word amount) {
  c->total = c->total * 3 + opaque(amount);
  return ++c->steps;
}

LOCAL word add_last(word a, word b, Context *c) {
  SPEND(c);
  return add(c, a - b);
}

// The second call is a tail call with another pointer.
LOCAL word add_to_next(Context *c) {
  SPEND(c);
  return add(c->next, c->total);
}

LOCAL word swap(Context *left, Context *right) {
  SPEND(left);
  SPEND(right);
  return add(left, add(right, left->total)) + right->total;
}

LOCAL word many(word a, long long b, Context *c, word d, word e, word f, word g,
                word h, word i, word j) {
  SPEND(c);
  return add(c, a + (word)(b >> 33) + (word)b + d + 2 * e + 3 * f + g * h + i) +
         j;
}

LOCAL word variadic(Context *c, int count, ...) {
  va_list rest;
  va_start(rest, count);
  while (count--)
    add(c, va_arg(rest, word));
  va_end(rest);
  SPEND(c);
  return c->total;
}

LOCAL Wide widen(Context *c, Wide given) {
  SPEND(c);
  given.parts[add(c, given.parts[5]) & 3] = c->total;
  return given;
}

LOCAL Context *same(Context *c) {
  SPEND(c);
  return c;
}

// Each saves few registers, and may need one to make its frame. The second
// pointer has it save the one that the first came in.
#define FRAME(name, declaration)                                               \
  LOCAL word name(Context *c) {                                                \
    declaration;                                                               \
    room[0] = 5;                                                               \
    SPEND(c);                                                                  \
    c = c->next;                                                               \
    SPEND(c);                                                                  \
    opaque((word)room);                                                        \
    return room[0];                                                            \
  }
FRAME(large, volatile char room[5000])
FRAME(huge, volatile char room[70000])
FRAME(aligned, _Alignas(64) volatile char room[64])
FRAME(growing, volatile char room[opaque(9)])
FRAME(growing_aligned, _Alignas(64) volatile char other[64]; other[1] = 1;
      volatile char room[opaque((word)other & 63) + 9])

// More values live at once than any of these machines has registers.
LOCAL word crowded(Context *c) {
#define EACH(f) f(a) f(b) f(d) f(e) f(g) f(h) f(i) f(j) f(k) f(l) f(m) f(n) f(o)
#define GET(name) word name = add(c, c->steps);
#define USE(name) add(c, name);
  EACH(GET)
  EACH(USE)
  return c->total;
}

LOCAL word walk(Context *c, word depth) {
  SPEND(c);
  return depth ? walk(c->next, depth - 1) * 7 + add(c, depth) : 1;
}

// These need a bounded stack if they are tail calls in stock clang's build.
LOCAL word pong(Context *c, word left);
LOCAL word ping(Context *c, word left) {
  SPEND(c);
  return left ? pong(c->next, left - 1) : 0;
}
LOCAL word pong(Context *c, word left) {
  add(c, left);
  add(c, 9);
  return ping(c->next, left);
}

LOCAL word called_back(Context *c) { return SPEND(c); }
static word (*volatile callback)(Context *) = called_back;

__attribute__((hot)) LOCAL word hot(Context *c) { return called_back(c) + 1; }

LOCAL void run(Context *c) {
#define SHOW(call) (show(#call, call), show("total", c->total + c->next->total))
  SHOW(add_last(9, c->steps, c));
  SHOW(add_to_next(c));
  SHOW(swap(c, c->next));
  SHOW(swap(c->next, c));
  SHOW(many(c->steps, 5ll << 33 | c->steps, c, 1, 2, 3, 4, 5, 6, 7));
  SHOW(many(1, 2, c, 7, 6, 5, 4, 3, 2, 1));
  SHOW(variadic(c, 9, 1ul, 2ul, 3ul, 4ul, 5ul, 6ul, 7ul, 8ul, 9ul));
  SHOW(widen(c, (Wide){{1, 2, 3, 4, 5, c->steps}}).parts[1]);
  SHOW(add(same(same(c)), 1));
  SHOW(large(c) + huge(c) + aligned(c) + growing(c) + growing_aligned(c));
  SHOW(large(c) + huge(c) + aligned(c) + growing(c) + growing_aligned(c));
  SHOW(crowded(c));
  SHOW(walk(c, 5));
  SHOW(callback(c) + hot(c));
#if defined(__x86_64__) || defined(__aarch64__) || defined(__thumb2__)
  SHOW(ping(c, 400000));
#endif
}

int main(void) {
  Context first = {1, 0, 0}, second = {2, 0, &first};
  first.next = &second;
  run(&first);
  run(&second);
  return done();
}
