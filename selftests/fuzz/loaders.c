// SPDX-License-Identifier: GPL-2.0-only
/* The readers of `yonder load`. Two bytes choose the options, and the rest is the file. */
#include <linux/yonder.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unistr.h>

#include "input/reader.h"
#include "lib/fuzz.h"

static struct read_options draw_options(struct input *in)
{
	static const char *const encodings[] = { NULL, "bytes", "UTF-16LE", "windows-1252" };
	static const char *const columns[] = { NULL, "1", "3", "key" };
	uint32_t first = take(in, 1), second = take(in, 1);

	return (struct read_options){
		.format = first % 8 % (READ_HEX_KEYS + 1),
		.header = first & 8 ? HEADER_YES : HEADER_NO,
		.line_end = first / 32 % 4,
		.keys_only = first & 16,
		.trim = second % 8 == 4,
		.skip = first / 128,
		.delimiter = "\0,;\t"[second % 4],
		.encoding = encodings[second / 4 % 4],
		.key_column = columns[second / 16 % 4],
		.value_column = columns[second / 64],
	};
}

static bool is_utf8(struct bytes bytes)
{
	return !u8_check((const uint8_t *)bytes.data, bytes.len);
}

/* Neither the controls of ASCII, nor those of Latin-1 in any spelling. */
static void expect_harmless(const char *text)
{
	expect(is_utf8(bytes_of(text)));
	for (const unsigned char *at = (const void *)text; *at; at++)
		expect(*at >= ' ' && *at != 0x7f && !(*at == 0xc2 && at[1] < 0xa0));
}

static void check_printing(struct bytes bytes)
{
	size_t len;
	char *text;
	FILE *out = open_memstream(&text, &len);

	text_write_escaped(out, bytes, "");
	fclose(out);
	expect(strlen(text) == len);
	expect_harmless(text);
	expect(!text_suits_json(bytes) || is_utf8(bytes));
	free(text);
}

void fuzz(struct input *in)
{
	struct read_options options = draw_options(in);
	int fd = memfd_create("input", 0);
	struct reader *reader;
	struct record record;

	expect(pwrite(fd, in->data, in->size, 0) == in->size);
	reader = reader_open(fd, &options);
	while (reader_next(reader, &record)) {
		expect(record.key.len && record.key.len <= YONDER_KEY_MAX);
		expect(record.value.len <= YONDER_VALUE_MAX && record.line <= in->size);
		check_printing(record.key);
		check_printing(record.value);
	}
	expect_harmless(reader_error(reader) ?: "");
	reader_close(reader);
	close(fd);
}

const unsigned int fuzz_rounds = 300;
