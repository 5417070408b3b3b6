// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>
#include <unistr.h>

#include "source.h"

#define DOS_EOF		"\x1a"
#define BOM_MAX		4

/* UTF-32LE's begins with UTF-16LE's, and so comes first. */
static const struct byte_order_mark {
	struct bytes bytes;
	const char *encoding;
} marks[] = {
	{ { "\xff\xfe\0\0", 4 }, "UTF-32LE" },
	{ { "\0\0\xfe\xff", 4 }, "UTF-32BE" },
	{ { "\xff\xfe", 2 }, "UTF-16LE" },
	{ { "\xfe\xff", 2 }, "UTF-16BE" },
	{ { UTF8_BOM, 3 }, "UTF-8" },
};

void source_error(struct source *source, uint64_t line, const char *format, ...)
{
	va_list args;
	int len = 0;

	if (*source->error)
		return;
	if (line)
		len = snprintf(source->error, sizeof(source->error), "line %" PRIu64 ": ", line);
	va_start(args, format);
	vsnprintf(source->error + len, sizeof(source->error) - len, format, args);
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

static bool is_ascii(const char *text, size_t len)
{
	uint64_t bits = 0, word;

	for (; len >= sizeof(word); text += sizeof(word), len -= sizeof(word)) {
		memcpy(&word, text, sizeof(word));
		bits |= word;
	}
	while (len--)
		bits |= (uint8_t)*text++;
	return !(bits & 0x8080808080808080);
}

/* Most input is ASCII, and decoding that would take longer than all the rest of the parsing. */
static bool needs_decoding(const struct source *source)
{
	return source->encoding && (strcasecmp(source->encoding, "UTF-8") != 0 ||
				    !is_ascii(source->raw, source->raw_len));
}

static void decode(struct source *source)
{
	char *in = source->raw, *out = source->text + source->end;
	size_t room = SOURCE_DECODED_CHUNK;
	const uint8_t *invalid;

	source->drained = source->eof && !source->raw_len;
	if (!needs_decoding(source)) {
		source->end += source->raw_len;
		memcpy(out, in, source->raw_len);
		source->raw_len = 0;
		return;
	}
	/* With no input, iconv() gives up a last character that an accent might have followed. */
	if (iconv(source->converter, source->drained ? NULL : &in, &source->raw_len, &out, &room) ==
	    (size_t)-1)
		source->undecodable = errno == EILSEQ || (errno == EINVAL && source->eof);
	/* glibc's iconv() lets code points above U+10FFFF through. */
	invalid = u8_check((uint8_t *)source->text + source->end, SOURCE_DECODED_CHUNK - room);
	source->undecodable |= !!invalid;
	source->end = (invalid ? (const char *)invalid : out) - source->text;
	memmove(source->raw, in, source->raw_len);
}

static struct bytes unread(const struct source *source)
{
	return (struct bytes){ source->text + source->start, source->end - source->start };
}

/* Add to the unread text. False if no more can come, or it holds too long a line. */
static bool fill(struct source *source)
{
	if (source->drained || source->undecodable || unread(source).len > SOURCE_LINE_MAX ||
	    !read_raw(source))
		return false;
	if (source->start) {
		source->end -= source->start;
		memmove(source->text, source->text + source->start, source->end);
		source->start = 0;
	}
	decode(source);
	return true;
}

static const char *marked_encoding(const struct source *source)
{
	for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
		if (source->raw_len >= marks[i].bytes.len &&
		    !memcmp(source->raw, marks[i].bytes.data, marks[i].bytes.len))
			return marks[i].encoding;
	return NULL;
}

static bool choose_encoding(struct source *source, const char *encoding)
{
	if (!encoding)
		encoding = marked_encoding(source);
	source->assumed = !encoding;
	if (!encoding)
		encoding = "UTF-8";
	if (!strcasecmp(encoding, "bytes"))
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

/* Lines end in CR only in a file that has no LF. */
static char choose_newline(struct source *source)
{
	size_t first_line;

	if (source->line_end != LINE_END_UNKNOWN)
		return source->line_end == LINE_END_CR ? '\r' : '\n';
	first_line = span_until(source, '\n');
	if (first_line == unread(source).len && bytes_contain(unread(source), '\r'))
		return '\r';
	return '\n';
}

bool source_open(struct source *source, int fd, const struct read_options *options)
{
	source->fd = fd;
	source->line_end = options->line_end;
	source->text = malloc(SOURCE_TEXT_SIZE);
	if (!source->text)
		return source_fail(source, 0, "%s", strerror(ENOMEM));

	/* A pipe may bring even a byte-order mark in pieces. */
	while (!source->eof && source->raw_len < BOM_MAX)
		if (!read_raw(source))
			return false;
	if (!choose_encoding(source, options->encoding))
		return false;

	source->newline = choose_newline(source);
	span_until(source, source->newline);
	source->has_bom = source->encoding && bytes_start_with(unread(source), UTF8_BOM);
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

size_t source_count_crs(const struct source *source, struct bytes line)
{
	size_t crs = 0;

	if (source->line_end == LINE_END_LF)
		return 0;
	while (crs < line.len && line.data[line.len - 1 - crs] == '\r')
		crs++;
	return crs;
}

bool source_next_unchecked(struct source *source, struct bytes *line)
{
	size_t len = span_until(source, source->newline);

	*line = (struct bytes){ unread(source).data, len };
	source->unterminated = len == unread(source).len;
	if (len > SOURCE_LINE_MAX)
		return source_fail(source, source->line + 1,
				   "longer than 4 MiB; the limit for a value is 1 MiB");
	if (source->unterminated && source->undecodable)
		return source_fail(source, source->line + 1,
				   "not valid %s; name the file's encoding with --encoding, or use --encoding bytes to take it as it is",
				   source->encoding);
	if (source->assumed && bytes_contain(*line, '\0'))
		return source_fail(source, source->line + 1,
				   "a NUL byte, which text does not have; name the file's encoding with --encoding, or use --encoding bytes to take it as it is");
	if (*source->error || (source->unterminated && (!len || bytes_are(*line, DOS_EOF))))
		return false;

	source->start += len + !source->unterminated;
	source->line++;
	source->crs = source_count_crs(source, *line);
	line->len -= source->crs;

	/* Files that were joined with cat have a mark at each seam. */
	if (source->has_bom && bytes_start_with(*line, UTF8_BOM)) {
		line->data += strlen(UTF8_BOM);
		line->len -= strlen(UTF8_BOM);
	}
	return true;
}

/* A CR before an LF may be the end of a value. It is not, if every line has just one. */
bool source_check_line_end(struct source *source)
{
	static const char remedy[] =
		"--line-end lf keeps such CRs as data, and --line-end crlf cuts them";

	if (source->line_end != LINE_END_UNKNOWN || (source->unterminated && !source->crs))
		return true;
	if (source->crs > 1)
		return source_fail(source, source->line, "it ends in %zu CRs; %s", source->crs,
				   remedy);
	if (!source->model_line) {
		source->model_line = source->line;
		source->crlf = source->crs;
	}
	if (source->crlf == !!source->crs)
		return true;
	return source_fail(source, source->line, "it ends in %s CR, unlike line %" PRIu64 "; %s",
			   source->crs ? "a" : "no", source->model_line, remedy);
}

bool source_next(struct source *source, struct bytes *line)
{
	return source_next_unchecked(source, line) && (!line->len || source_check_line_end(source));
}

struct bytes source_peek(struct source *source)
{
	struct bytes text;

	while (fill(source))
		;
	text = unread(source);
	while (!source->drained && text.len && text.data[text.len - 1] != source->newline)
		text.len--;
	return text;
}
