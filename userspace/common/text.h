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

/* Whether @bytes are valid UTF-8 that is safe to print as a JSON string. */
bool text_suits_json(struct bytes bytes);

/* Writes @bytes so that they cannot drive a terminal, but for the controls in @spared. */
void text_write_escaped(FILE *out, struct bytes bytes, const char *spared);

/* The start of @bytes, escaped and in quotes, for a message. */
struct phrase text_excerpt(struct bytes bytes);

/* A number of bytes for people to read, such as "1.5 GiB". */
struct phrase text_size(uint64_t size);

/* A 64-bit identifier in hex, because many readers of JSON keep only 53 bits of a number. */
struct phrase text_id(uint64_t id);

/* Reads "4096", "64M", "64MB", "64MiB" or "1.5g", in powers of 1024. False if it is no size. */
bool text_parse_size(const char *text, uint64_t *size);

/* The first line of the file at @path, with its newline. Empty if there is none to be read. */
struct phrase text_first_line(const char *path);

/* Writes two hex digits for each of @bytes to @out, and then a NUL. */
void hex_encode(char *out, struct bytes bytes);

/*
 * Writes a byte for each pair of hex @digits to @out, which may be @digits.data itself.
 * False if there is anything but such pairs.
 */
bool hex_decode(char *out, struct bytes digits);

#endif
