// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "text.h"

#define EXCERPT_BYTES	40
#define ESCAPE_SIZE	sizeof("\\xff")

/* The length of the UTF-8 sequence at @at, or zero if there is no valid one. */
static size_t utf8_decode(struct bytes bytes, size_t at, uint32_t *point)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *s = (const unsigned char *)bytes.data + at;
	size_t len;

	*point = s[0];
	if (s[0] < 0x80)
		return 1;
	len = s[0] < 0xc0 ? 0 : s[0] < 0xe0 ? 2 : s[0] < 0xf0 ? 3 : s[0] < 0xf8 ? 4 : 0;
	if (!len || len > bytes.len - at)
		return 0;

	*point &= 0x7f >> len;
	for (size_t i = 1; i < len; i++) {
		if ((s[i] & 0xc0) != 0x80)
			return 0;
		*point = *point << 6 | (s[i] & 0x3f);
	}
	if (*point < least[len] || *point > 0x10ffff || (*point >= 0xd800 && *point <= 0xdfff))
		return 0;
	return len;
}

/* DEL, the C1 controls, and the marks that reorder the text around them. */
static bool is_high_control(uint32_t point)
{
	return (point >= 0x7f && point <= 0x9f) || (point >= 0x202a && point <= 0x202e) ||
	       (point >= 0x2066 && point <= 0x2069);
}

static bool is_utf8(struct bytes bytes, bool allow_high_controls)
{
	uint32_t point;
	size_t len;

	for (size_t at = 0; at < bytes.len; at += len) {
		len = utf8_decode(bytes, at, &point);
		if (!len || (!allow_high_controls && is_high_control(point)))
			return false;
	}
	return true;
}

bool text_is_utf8(struct bytes bytes)
{
	return is_utf8(bytes, true);
}

/* JSON escapes the controls below a space, but would hand the others to a terminal. */
bool text_suits_json(struct bytes bytes)
{
	return is_utf8(bytes, false);
}

/* Spell the character at @at harmlessly in @out, and return how many bytes it took. */
static size_t escape(char out[ESCAPE_SIZE], struct bytes bytes, size_t at, const char *spared)
{
	unsigned char c = bytes.data[at];
	uint32_t point;
	size_t len = utf8_decode(bytes, at, &point);

	if (len && ((point >= ' ' && !is_high_control(point)) || (c && strchr(spared, c)))) {
		memcpy(out, bytes.data + at, len);
		out[len] = '\0';
		return len;
	}
	if (c == '\t' || c == '\n' || c == '\r')
		snprintf(out, ESCAPE_SIZE, "\\%c", c == '\t' ? 't' : c == '\n' ? 'n' : 'r');
	else
		snprintf(out, ESCAPE_SIZE, "\\x%02x", c);
	return 1;
}

/* Write @bytes so that they cannot drive a terminal, but for the controls in @spared. */
void text_write_escaped(FILE *out, struct bytes bytes, const char *spared)
{
	char spelling[ESCAPE_SIZE];

	for (size_t at = 0; at < bytes.len;) {
		at += escape(spelling, bytes, at, spared);
		fputs(spelling, out);
	}
}

/* The start of @bytes, escaped and in quotes, for a message. */
struct phrase text_excerpt(struct bytes bytes)
{
	struct phrase phrase = { "'" };
	size_t at = 0, len = 1;

	while (at < bytes.len && at < EXCERPT_BYTES) {
		at += escape(phrase.text + len, bytes, at, "");
		len += strlen(phrase.text + len);
	}
	snprintf(phrase.text + len, sizeof(phrase.text) - len, "%s'", at < bytes.len ? "..." : "");
	return phrase;
}

struct phrase text_size(uint64_t size)
{
	const char *unit = "KMGTPE";
	double scaled = (double)size / 1024;
	struct phrase phrase;

	for (; scaled >= 1023.95; unit++)
		scaled /= 1024;
	if (size < 1024)
		snprintf(phrase.text, sizeof(phrase.text), "%u B", (unsigned int)size);
	else
		snprintf(phrase.text, sizeof(phrase.text), "%.1f %ciB", scaled, *unit);
	return phrase;
}

/* In hex, because many readers of JSON keep only 53 bits of a number. */
struct phrase text_id(uint64_t id)
{
	struct phrase phrase;

	snprintf(phrase.text, sizeof(phrase.text), "%016llx", (unsigned long long)id);
	return phrase;
}

static int hex_digit(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	if ((c | 0x20) >= 'a' && (c | 0x20) <= 'f')
		return (c | 0x20) - 'a' + 10;
	return -1;
}

/* Fills twice @bytes.len characters of @out, with no terminator. */
void hex_encode(char *out, struct bytes bytes)
{
	static const char digits[] = "0123456789abcdef";

	for (size_t i = 0; i < bytes.len; i++) {
		*out++ = digits[(unsigned char)bytes.data[i] >> 4];
		*out++ = digits[bytes.data[i] & 0xf];
	}
}

/* Fills half of @digits.len bytes of @out, which may be @digits.data itself. */
bool hex_decode(char *out, struct bytes digits)
{
	if (digits.len % 2)
		return false;
	for (size_t i = 0; i < digits.len; i += 2) {
		int high = hex_digit(digits.data[i]), low = hex_digit(digits.data[i + 1]);

		if (high < 0 || low < 0)
			return false;
		*out++ = (char)(high << 4 | low);
	}
	return true;
}

/* "4096", "64M", "64MB", "64MiB" or "1.5g", in powers of 1024. */
bool text_parse_size(const char *text, uint64_t *size)
{
	static const char units[] = "KMGT";
	const char *rest = text + strspn(text, "0123456789."), *unit;
	double number;
	char *end;

	number = strtod(text, &end);
	if (end == text || end != rest)
		return false;
	unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
	if (unit) {
		number *= (double)(1ULL << 10 * (unit - units + 1));
		rest += strcasecmp(rest + 1, "iB") ? 1 : 2;
	}
	if ((*rest && strcasecmp(rest, "B") != 0) || number >= 0x1p63)
		return false;
	*size = (uint64_t)number;
	return unit || (double)*size == number;
}
