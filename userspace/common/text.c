// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>
#include <sodium/utils.h>
#include <stdlib.h>
#include <strings.h>
#include <unistr.h>

#include "text.h"

#define EXCERPT_BYTES	40
#define ESCAPE_SIZE	sizeof("\\xff")

/* DEL, the C1 controls, and the marks that reorder the text around them. */
static bool is_high_control(ucs4_t point)
{
	return (point >= 0x7f && point <= 0x9f) || (point >= 0x202a && point <= 0x202e) ||
	       (point >= 0x2066 && point <= 0x2069);
}

/* JSON escapes the controls below a space, but would hand the others to a terminal. */
bool text_suits_json(struct bytes bytes)
{
	ucs4_t point;
	int len;

	for (size_t at = 0; at < bytes.len; at += len) {
		len = u8_mbtoucr(&point, (const uint8_t *)bytes.data + at, bytes.len - at);
		if (len < 0 || is_high_control(point))
			return false;
	}
	return true;
}

/* Spell the character at @at harmlessly in @out, and return how many bytes it took. */
static size_t escape(char out[ESCAPE_SIZE], struct bytes bytes, size_t at, const char *spared)
{
	unsigned char c = bytes.data[at];
	ucs4_t point;
	int len = u8_mbtoucr(&point, (const uint8_t *)bytes.data + at, bytes.len - at);

	if (len > 0 && ((point >= ' ' && !is_high_control(point)) || (c && strchr(spared, c)))) {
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

void text_write_escaped(FILE *out, struct bytes bytes, const char *spared)
{
	char spelling[ESCAPE_SIZE];

	for (size_t at = 0; at < bytes.len;) {
		at += escape(spelling, bytes, at, spared);
		fputs(spelling, out);
	}
}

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

struct phrase text_id(uint64_t id)
{
	struct phrase phrase;

	snprintf(phrase.text, sizeof(phrase.text), "%016llx", (unsigned long long)id);
	return phrase;
}

struct phrase text_first_line(const char *path)
{
	FILE *file = fopen(path, "re");
	struct phrase line = {};

	if (!file)
		return line;
	if (!fgets(line.text, sizeof(line.text), file))
		*line.text = '\0';
	fclose(file);
	return line;
}

void hex_encode(char *out, struct bytes bytes)
{
	sodium_bin2hex(out, 2 * bytes.len + 1, (const unsigned char *)bytes.data, bytes.len);
}

bool hex_decode(char *out, struct bytes digits)
{
	return !sodium_hex2bin((unsigned char *)out, digits.len / 2, digits.data, digits.len, NULL,
			       NULL, NULL);
}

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
