// Twenty-five bit-twiddling kernels after Hacker's Delight, in plain shifts,
// masks and arithmetic. They are the benchmark, and training never sees them.

typedef unsigned int u32;
typedef int i32;

// Clear the lowest set bit.
u32 p01(u32 x) { return x & (x - 1); }

// Zero if x is 2^n - 1.
u32 p02(u32 x) { return x & (x + 1); }

// Isolate the lowest set bit.
u32 p03(u32 x) { return x & -x; }

// Mask the lowest set bit and the zeros below it.
u32 p04(u32 x) { return x ^ (x - 1); }

// Smear the lowest set bit to the right.
u32 p05(u32 x) { return x | (x - 1); }

// Set the lowest clear bit.
u32 p06(u32 x) { return x | (x + 1); }

// Isolate the lowest clear bit.
u32 p07(u32 x) { return ~x & (x + 1); }

// Mask the trailing zeros.
u32 p08(u32 x) { return ~x & (x - 1); }

// Absolute value.
u32 p09(i32 x) {
  u32 sign = x >> 31;
  return (x ^ sign) - sign;
}

// Whether x and y have as many leading zeros.
u32 p10(u32 x, u32 y) { return (x ^ y) <= (x & y); }

// Whether x has fewer leading zeros than y.
u32 p11(u32 x, u32 y) { return (x & ~y) > y; }

// Whether x has no more leading zeros than y.
u32 p12(u32 x, u32 y) { return (y & ~x) <= x; }

// Sign: -1, 0 or 1.
u32 p13(i32 x) { return (x >> 31) | (-(u32)x >> 31); }

// Average, rounded down.
u32 p14(u32 x, u32 y) { return (x & y) + ((x ^ y) >> 1); }

// Average, rounded up.
u32 p15(u32 x, u32 y) { return (x | y) - ((x ^ y) >> 1); }

// Maximum.
u32 p16(i32 x, i32 y) { return ((x ^ y) & -(x >= y)) ^ y; }

// Clear the lowest run of ones.
u32 p17(u32 x) { return ((x | (x - 1)) + 1) & x; }

// Whether x is a power of two.
u32 p18(u32 x) { return ((x & (x - 1)) == 0) & (x != 0); }

// Swap the field under mask m with the one k bits above it.
u32 p19(u32 x, u32 m, u32 k) {
  u32 change = (x ^ (x >> k)) & m;
  return x ^ change ^ (change << k);
}

// The next number with as many ones.
u32 p20(u32 x) {
  u32 lowest = x & -x;
  u32 ripple = x + lowest;
  return ripple | (((x ^ ripple) >> 2) / lowest);
}

// Cycle x through a, b and c.
u32 p21(u32 x, u32 a, u32 b, u32 c) {
  return (-(x == c) & (a ^ c)) ^ (-(x == a) & (b ^ c)) ^ c;
}

// Parity.
u32 p22(u32 x) {
  x ^= x >> 1;
  x ^= x >> 2;
  x = (x & 0x11111111) * 0x11111111;
  return (x >> 28) & 1;
}

// Population count.
u32 p23(u32 x) {
  x -= (x >> 1) & 0x55555555;
  x = (x & 0x33333333) + ((x >> 2) & 0x33333333);
  x = (x + (x >> 4)) & 0x0f0f0f0f;
  x += x >> 8;
  x += x >> 16;
  return x & 0x3f;
}

// Round up to a power of two.
u32 p24(u32 x) {
  x -= 1;
  x |= x >> 1;
  x |= x >> 2;
  x |= x >> 4;
  x |= x >> 8;
  x |= x >> 16;
  return x + 1;
}

// The high half of a product.
u32 p25(u32 x, u32 y) {
  u32 x0 = x & 0xffff, x1 = x >> 16;
  u32 y0 = y & 0xffff, y1 = y >> 16;
  u32 t = x1 * y0 + (x0 * y0 >> 16);
  u32 u = x0 * y1 + (t & 0xffff);
  return x1 * y1 + (t >> 16) + (u >> 16);
}
