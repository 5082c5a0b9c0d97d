// Has sites of every kind of rewrite, and prints what each function computes.
#include <stdio.h>
#define KEPT __attribute__((noinline))

struct state {
  char padding[9000];
  int a, b, c, d;
} state;
int total;

KEPT int note(int x, int y) { return total = total * 31 + x - y, total & 7; }

KEPT void far_fields(struct state *s, int x) {
  s->a += x;
  s->b ^= s->a;
  s->c = note(s->b, x);
  if (s->c > 2)
    s->d += s->c;
}

KEPT int errors(int *p, int x) {
  int result = 0;
  if (x == 1) {
    *p = note(11, x + 5);
    result = 70000;
  } else if (note(x, 2) > 4) {
    p[1] = note(12, *p);
  } else if (x > 9 && *p < x) {
    *p = note(13, x * 3);
    result = 70000;
  } else if (note(*p, 70000) == 0) {
    return 0;
  } else if (x == 6) {
    *p = 6;
    return note(x + *p, 6);
  } else {
    result = note(x, 70000) + 1;
  }
  return note(result, result) ? result : x;
}

KEPT int cases(int x, int y) {
  switch (x) {
  case 1:
  case 2:
    return note(y, 1);
  case 3:
    y += note(y, 9);
    break;
  case 4:
    return note(2, y + 1);
  case 5:
    y = -y;
  case 7:
    total ^= y;
  }
  return y;
}

KEPT int held(int *p, int n) {
  int *q = p + 3, sum = n + 123456;
  for (int i = 0; i < n; i++) {
    note(*q, (int)(q - p));
    if (note(sum, i) & 1)
      printf("%d\n", errors(q, i));
    if (i == 3)
      printf("%d\n", errors(q, sum));
  }
  return note(sum, errors(q, n));
}

KEPT int known(int *p, int x) {
  int status = note(x, 1);
  if (status == 0)
    return 0;
  p[1] = note(0, status);
  if (x & 1)
    p[2] = note(0, p[0]);
  return p[1] > 3 ? note(x, 0) + 2 : 7;
}

int main(void) {
  int cells[8] = {3, 1, 4, 1, 5, 9, 2, 6};
  for (int i = 0; i < 14; i++) {
    far_fields(&state, i);
    int first = errors(cells + i % 4, i), second = cases(i, known(cells, first));
    printf("%d %d %d %d\n", first, second, held(cells, i % 6), state.d);
  }
}
