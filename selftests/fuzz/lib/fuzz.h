/* SPDX-License-Identifier: GPL-2.0-only */
/* What every target uses. An input is a stream of choices, and reads as zeros past its end. */
#ifndef _SELFTESTS_FUZZ_H
#define _SELFTESTS_FUZZ_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct input {
	const uint8_t *data;
	size_t size;
};

/* Each target defines these. The replay makes up @fuzz_rounds inputs beyond the corpus. */
void fuzz(struct input *in);
extern const unsigned int fuzz_rounds;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline __attribute__((noreturn)) void unmet(const char *file, int line, const char *what)
{
	fprintf(stderr, "%s:%d: expected %s\n", file, line, what);
	abort();
}

#define expect(condition)	((condition) ? (void)0 : unmet(__FILE__, __LINE__, #condition))

static inline void take_bytes(struct input *in, void *to, size_t len)
{
	size_t have = len < in->size ? len : in->size;

	memset(to, 0, len);
	if (have)
		memcpy(to, in->data, have);
	in->data += have;
	in->size -= have;
}

/* A little-endian number of up to eight bytes. */
static inline uint64_t take(struct input *in, size_t len)
{
	uint64_t number = 0;

	for (size_t i = 0; i < len && in->size; i++, in->size--)
		number |= (uint64_t)*in->data++ << 8 * i;
	return number;
}

static inline uint32_t take_below(struct input *in, uint32_t bound)
{
	return take(in, bound <= 1 << 8 ? 1 : bound <= 1 << 16 ? 2 : 4) % bound;
}

/* Small, or next to a power of two, or anything. */
static inline uint64_t take_edgy(struct input *in)
{
	uint32_t kind = take(in, 1);

	if (kind < 160)
		return kind % 32;
	if (kind < 240)
		return (1ULL << take_below(in, kind < 220 ? 24 : 64)) + kind % 3 - 1;
	return kind < 252 ? take(in, 1 << kind % 4) : UINT64_MAX - kind % 4;
}

/* In memory of just that size, so that reading past the end is caught. For free(). */
static inline void *take_exactly(struct input *in, size_t len)
{
	void *bytes = malloc(len ?: 1);

	expect(bytes);
	take_bytes(in, bytes, len);
	return bytes;
}

#endif /* _SELFTESTS_FUZZ_H */
