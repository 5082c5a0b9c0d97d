// Loop-free functions that between them use much of what compilers emit.

typedef unsigned char u8;
typedef unsigned long u64;
typedef int v4 __attribute__((vector_size(16)));
struct pair {
  long low, high;
};

int clamp(int x, int low, int high) {
  if (x < low)
    return low;
  if (x > high)
    return high;
  return x;
}

int choose(int a, int b, int c) {
  if (a > 0 && (b < 0 || c == 7))
    return a * b;
  switch (c & 3) {
  case 0:
    return b / 7;
  case 2:
    return b % 10;
  }
  return a ^ c;
}

short narrow(u8 a, signed char b, unsigned short c) {
  return (u8)(a * b) + (c >> 8) - (b >> (a & 7));
}

long divide(long a, int b, unsigned c) {
  return (a >> 1) / (b | 1) + c % (c >> 9 | 1);
}

u64 wide(u64 a, u64 b, int n) {
  unsigned __int128 product = (unsigned __int128)a * b + a;
  return (product >> (n & 127)) + (product >> 64);
}

unsigned scan(unsigned x, u64 y) {
  return __builtin_clz(x | 1) + __builtin_ctzl(y | 256) + __builtin_bswap32(x) +
         __builtin_parity(x) + (x << 5 | x >> 27);
}

_Bool overflows(int a, int b) {
  unsigned sum = (unsigned)a + b;
  return sum < (unsigned)a || (1ul << (b & 63) & 0x123456789abcdef) != 0;
}

unsigned short funnel(unsigned short x, unsigned short y) {
  return x << 3 | y >> 13;
}

u64 exponent(double value) {
  union {
    double real;
    u64 bits;
  } u = {value};
  return u.bits >> 52 & 0x7ff;
}

struct pair both(long a, long b) { return (struct pair){a + b, a & ~b}; }

int punned(u64 x) {
  union {
    u64 whole;
    short part[4];
  } u = {x};
  u.part[1] = u.part[3];
  return u.whole >> 8;
}

v4 vectors(v4 a, v4 b) { return ((a + b) >> 3 & (a > b)) ^ (a - b); }

int lanes(v4 a, int x) {
  a[1] = x;
  return a[0] + a[1] * a[3];
}
