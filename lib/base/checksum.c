#include "base/checksum.h"

#include <string.h>

static const guint64 primes[] = {0x9e3779b185ebca87, 0xc2b2ae3d27d4eb4f, 0x165667b19e3779f9,
                                 0x85ebca77c2b2ae63, 0x27d4eb2f165667c5};

static inline guint64 rotate(guint64 x, int bits) {
  return x << bits | x >> (64 - bits);
}

static inline guint64 absorb(guint64 sum, guint64 word) {
  return rotate(sum + word * primes[1], 31) * primes[0];
}

static inline guint64 word_at(const guint8 *bytes) {
  guint64 word;
  memcpy(&word, bytes, sizeof word);
  return GUINT64_FROM_LE(word);
}

static guint64 sum_stripes(const guint8 *bytes, gsize stripes, guint64 seed) {
  guint64 a = seed + primes[0] + primes[1], b = seed + primes[1], c = seed, d = seed - primes[0];
  for (gsize i = 0; i < stripes; i++, bytes += 32) {
    a = absorb(a, word_at(bytes));
    b = absorb(b, word_at(bytes + 8));
    c = absorb(c, word_at(bytes + 16));
    d = absorb(d, word_at(bytes + 24));
  }
  const guint64 lanes[] = {a, b, c, d};
  guint64 sum = rotate(a, 1) + rotate(b, 7) + rotate(c, 12) + rotate(d, 18);
  for (gsize i = 0; i < G_N_ELEMENTS(lanes); i++)
    sum = (sum ^ absorb(0, lanes[i])) * primes[0] + primes[3];
  return sum;
}

guint64 tdl_checksum(const void *data, gsize size, guint64 seed) {
  const guint8 *bytes = data;
  guint64 sum = (size >= 32 ? sum_stripes(bytes, size / 32, seed) : seed + primes[4]) + size;
  gsize at = size / 32 * 32;
  for (; at + 8 <= size; at += 8)
    sum = rotate(sum ^ absorb(0, word_at(bytes + at)), 27) * primes[0] + primes[3];
  if (at + 4 <= size) {
    guint32 half;
    memcpy(&half, bytes + at, sizeof half);
    sum = rotate(sum ^ GUINT32_FROM_LE(half) * primes[0], 23) * primes[1] + primes[2];
    at += 4;
  }
  for (; at < size; at++)
    sum = rotate(sum ^ bytes[at] * primes[4], 11) * primes[0];
  sum = (sum ^ sum >> 33) * primes[1];
  sum = (sum ^ sum >> 29) * primes[2];
  return sum ^ sum >> 32;
}
