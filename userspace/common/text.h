/* SPDX-License-Identifier: GPL-2.0-only */
/* Turning arbitrary bytes into text and back. */
#ifndef YONDER_COMMON_TEXT_H
#define YONDER_COMMON_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#ifndef ARRAY_SIZE
#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))
#endif

#ifndef __printf
#define __printf(string, first) __attribute__((__format__(__printf__, string, first)))
#endif

#define UTF8_BOM "\xef\xbb\xbf"

struct bytes {
	const char *data;
	size_t len;
};

/* Returned by value, so that a call can be an argument of printf(). */
struct phrase {
	char text[192];
};

static inline struct bytes bytes_of(const char *string)
{
	return (struct bytes){ string, strlen(string) };
}

static inline bool bytes_start_with(struct bytes bytes, const char *prefix)
{
	return bytes.len >= strlen(prefix) && !memcmp(bytes.data, prefix, strlen(prefix));
}

static inline bool bytes_are(struct bytes bytes, const char *string)
{
	return bytes.len == strlen(string) && bytes_start_with(bytes, string);
}

static inline bool bytes_contain(struct bytes bytes, char c)
{
	return bytes.len && memchr(bytes.data, c, bytes.len);
}

/* Without the spaces at either end. */
static inline struct bytes bytes_trim(struct bytes bytes)
{
	while (bytes.len && bytes.data[0] == ' ')
		bytes = (struct bytes){ bytes.data + 1, bytes.len - 1 };
	while (bytes.len && bytes.data[bytes.len - 1] == ' ')
		bytes.len--;
	return bytes;
}

bool text_is_utf8(struct bytes bytes);
bool text_suits_json(struct bytes bytes);
void text_write_escaped(FILE *out, struct bytes bytes, const char *spared);
struct phrase text_excerpt(struct bytes bytes);
struct phrase text_size(uint64_t size);
struct phrase text_id(uint64_t id);
bool text_parse_size(const char *text, uint64_t *size);
void hex_encode(char *out, struct bytes bytes);
bool hex_decode(char *out, struct bytes digits);

#endif
