// SPDX-License-Identifier: GPL-2.0-only
#include "split.h"

void split_begin_row(struct splitter *splitter)
{
	splitter->row->nr = 0;
	splitter->out = splitter->buffer;
	splitter->quoted = false;
}

void split_append(struct splitter *splitter, struct bytes text)
{
	splitter->out = mempcpy(splitter->out, text.data, text.len);
	splitter->row->field[splitter->row->nr - 1].len += text.len;
}

static void advance(struct bytes *rest, size_t len)
{
	rest->data += len;
	rest->len -= len;
}

static bool take(struct bytes *rest, char c)
{
	if (!rest->len || *rest->data != c)
		return false;
	advance(rest, 1);
	return true;
}

/* Takes what comes before the first @c, or all. */
static struct bytes take_until(struct bytes *rest, char c)
{
	const char *found = memchr(rest->data, c, rest->len);
	struct bytes taken = { rest->data, found ? (size_t)(found - rest->data) : rest->len };

	advance(rest, taken.len);
	return taken;
}

static void take_padding(const struct splitter *splitter, struct bytes *rest)
{
	while (splitter->trim && splitter->delimiter != ' ' && take(rest, ' '))
		;
}

/* Returns false if the line ends before the closing quote. */
static bool take_quoted(struct splitter *splitter, struct bytes *rest)
{
	for (;;) {
		split_append(splitter, take_until(rest, '"'));
		if (!take(rest, '"'))
			return false;
		if (!take(rest, '"'))
			break;
		split_append(splitter, bytes_of("\""));
	}
	splitter->quoted = false;
	take_padding(splitter, rest);
	return true;
}

/* Returns false if it might be a quoted field that is padded. */
static bool take_bare(struct splitter *splitter, struct bytes *rest)
{
	struct bytes field = take_until(rest, splitter->delimiter);

	split_append(splitter, splitter->trim ? bytes_trim(field) : field);
	if (!bytes_contain(field, '"'))
		return true;
	splitter->saw_bare_quote = true;
	return *bytes_trim(field).data != '"';
}

enum split_result split_line(struct splitter *splitter, struct bytes line)
{
	struct row *row = splitter->row;

	do {
		if (!splitter->quoted) {
			if (row->nr == COLUMNS_MAX)
				return SPLIT_TOO_WIDE;
			row->field[row->nr++] = (struct bytes){ splitter->out, 0 };
			take_padding(splitter, &line);
			splitter->quoted = take(&line, '"');
		}
		if (splitter->quoted) {
			if (!take_quoted(splitter, &line))
				return SPLIT_MORE;
		} else if (!take_bare(splitter, &line)) {
			return SPLIT_BEFORE_QUOTE;
		}
	} while (take(&line, splitter->delimiter));
	return line.len ? SPLIT_AFTER_QUOTE : SPLIT_ROW;
}
