// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "source.h"

/* No encoding grows more than this on its way to UTF-8. */
#define DECODED_CHUNK	((size_t)4 * SOURCE_CHUNK)
#define TEXT_SIZE	(SOURCE_LINE_MAX + DECODED_CHUNK)
#define UTF8_BOM	"\xef\xbb\xbf"
#define DOS_EOF		"\x1a"

struct signature {
	struct bytes start;
	const char *name;
};

#define SIGNATURE(start, name) { { start, sizeof(start) - 1 }, name }

static const struct signature byte_order_marks[] = {
	SIGNATURE("\xff\xfe\0\0", "UTF-32LE"),
	SIGNATURE("\0\0\xfe\xff", "UTF-32BE"),
	SIGNATURE("\xff\xfe", "UTF-16LE"),
	SIGNATURE("\xfe\xff", "UTF-16BE"),
	{}
};

static const struct signature containers[] = {
	SIGNATURE("\x1f\x8b\x08", "compressed; pipe it through zcat"),
	SIGNATURE("\3757zXZ\0", "compressed; pipe it through xzcat"),
	SIGNATURE("\x28\xb5\x2f\xfd", "compressed; pipe it through zstdcat"),
	SIGNATURE("PK\3\4", "a spreadsheet or a zip archive; save it as CSV, or unpack it"),
	SIGNATURE("\xd0\xcf\x11\xe0", "a spreadsheet; save it as CSV"),
	{}
};

static __printf(3, 0) void note(char *message, uint64_t line, const char *format, va_list args)
{
	int len = 0;

	if (*message)
		return;
	if (line)
		len = snprintf(message, SOURCE_MESSAGE_SIZE, "line %" PRIu64 ": ", line);
	vsnprintf(message + len, SOURCE_MESSAGE_SIZE - len, format, args);
}

void source_error(struct source *source, uint64_t line, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	note(source->error, line, format, args);
	va_end(args);
}

void source_warn(struct source *source, uint64_t line, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	note(source->warning, line, format, args);
	va_end(args);
}

static bool read_raw(struct source *source)
{
	ssize_t len;

	if (source->eof || source->raw_len == SOURCE_CHUNK)
		return true;
	len = TEMP_FAILURE_RETRY(read(source->fd, source->raw + source->raw_len,
				      SOURCE_CHUNK - source->raw_len));
	if (len < 0)
		return source_fail(source, 0, "%s", strerror(errno));
	source->eof = !len;
	source->raw_len += len;
	source->bytes_read += len;
	return true;
}

static void decode(struct source *source)
{
	char *in = source->raw, *out = source->text + source->end;
	size_t room = DECODED_CHUNK;

	if (!source->encoding) {
		source->end += source->raw_len;
		memcpy(out, in, source->raw_len);
		source->raw_len = 0;
		return;
	}
	if (iconv(source->converter, &in, &source->raw_len, &out, &room) == (size_t)-1)
		source->undecodable = errno == EILSEQ || (errno == EINVAL && source->eof);
	source->end = out - source->text;
	memmove(source->raw, in, source->raw_len);
}

static struct bytes unread(const struct source *source)
{
	return (struct bytes){ source->text + source->start, source->end - source->start };
}

/* Add to the unread text. False if no more can come, or it holds too long a line. */
static bool fill(struct source *source)
{
	if ((source->eof && !source->raw_len) || source->undecodable ||
	    unread(source).len > SOURCE_LINE_MAX || !read_raw(source))
		return false;
	if (source->start) {
		source->end -= source->start;
		memmove(source->text, source->text + source->start, source->end);
		source->start = 0;
	}
	decode(source);
	return true;
}

static const char *match(const struct source *source, const struct signature *signature)
{
	for (; signature->name; signature++)
		if (source->raw_len >= signature->start.len &&
		    !memcmp(source->raw, signature->start.data, signature->start.len))
			break;
	return signature->name;
}

/*
 * Without a mark, UTF-16 shows in its line ends, which then all have a zero for
 * their @high byte. A single line must be all Latin to count.
 */
static bool looks_like_utf16(const struct source *source, int high)
{
	size_t wide = 0, narrow = 0, latin = 0;

	for (size_t i = 0; i + 1 < source->raw_len; i += 2) {
		char high_byte = source->raw[i + high], low_byte = source->raw[i + !high];

		latin += !high_byte && low_byte;
		wide += !high_byte && low_byte == '\n';
		narrow += high_byte == '\n' || (high_byte && low_byte == '\n');
	}
	if (!latin || source->raw_len % 2)
		return false;
	return wide > 4 * narrow || (latin > 1 && latin == source->raw_len / 2);
}

static const char *guess_encoding(const struct source *source)
{
	const char *marked = match(source, byte_order_marks);

	if (marked || !memchr(source->raw, 0, source->raw_len))
		return marked;
	if (looks_like_utf16(source, 1))
		return "UTF-16LE";
	return looks_like_utf16(source, 0) ? "UTF-16BE" : NULL;
}

static bool choose_encoding(struct source *source, const char *encoding)
{
	const char *container = match(source, containers);

	if (!encoding && container)
		return source_fail(source, 0, "this file is %s", container);
	encoding = encoding ?: guess_encoding(source);
	if (!encoding || !strcasecmp(encoding, "bytes"))
		return true;

	source->converter = iconv_open("UTF-8", encoding);
	if ((intptr_t)source->converter == -1)
		return source_fail(source, 0, "no encoding is called %s; 'iconv -l' lists them",
				   text_excerpt(bytes_of(encoding)).text);
	source->encoding = encoding;
	return true;
}

/* The length of the unread text before the first @c, reading on as far as it takes. */
static size_t span_until(struct source *source, char c)
{
	size_t seen = 0;

	do {
		struct bytes text = unread(source);
		const char *found = memchr(text.data + seen, c, text.len - seen);

		if (found)
			return found - text.data;
		seen = text.len;
	} while (fill(source));
	return seen;
}

bool source_open(struct source *source, int fd, const char *encoding)
{
	size_t first_line;

	source->fd = fd;
	source->text = malloc(TEXT_SIZE);
	if (!source->text)
		return source_fail(source, 0, "%s", strerror(ENOMEM));

	/* Guess from a whole chunk, so that how a pipe cuts the file up cannot matter. */
	while (!source->eof && source->raw_len < SOURCE_CHUNK)
		if (!read_raw(source))
			return false;
	if (!choose_encoding(source, encoding))
		return false;

	first_line = span_until(source, '\n');
	source->newline = '\n';
	if (first_line == unread(source).len && bytes_contain(unread(source), '\r'))
		source->newline = '\r';
	source->has_bom = bytes_start_with(unread(source), UTF8_BOM) &&
			  (source->encoding || !encoding);
	if (source->has_bom)
		source->start += strlen(UTF8_BOM);
	return !*source->error;
}

void source_close(struct source *source)
{
	if (source->encoding)
		iconv_close(source->converter);
	free(source->text);
}

bool source_next(struct source *source, struct bytes *line)
{
	size_t len = span_until(source, source->newline);

	*line = (struct bytes){ unread(source).data, len };
	source->unterminated = len == unread(source).len;
	if (len > SOURCE_LINE_MAX)
		return source_fail(source, source->line + 1,
				   "longer than 4 MiB; the limit for a value is 1 MiB");
	if (source->unterminated && source->undecodable)
		return source_fail(source, source->line + 1,
				   "not valid %s; name the file's encoding with --encoding",
				   source->encoding);
	if (*source->error || (source->unterminated && (!len || bytes_are(*line, DOS_EOF))))
		return false;

	source->start += len + !source->unterminated;
	source->line++;
	while (line->len && line->data[line->len - 1] == '\r')
		line->len--;
	source->ending = (struct bytes){ line->data + line->len, len - line->len };

	/* Files that were joined with cat have a mark at each seam. */
	if (source->has_bom && bytes_start_with(*line, UTF8_BOM)) {
		line->data += strlen(UTF8_BOM);
		line->len -= strlen(UTF8_BOM);
	}
	return true;
}

struct bytes source_peek(struct source *source)
{
	struct bytes text;

	while (unread(source).len < SOURCE_CHUNK)
		if (!fill(source))
			break;
	text = unread(source);
	if (text.len > SOURCE_CHUNK)
		text.len = SOURCE_CHUNK;
	return text;
}
