// SPDX-License-Identifier: GPL-2.0-only
#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

#include "row.h"

bool is_blank(struct bytes text)
{
	for (size_t i = 0; i < text.len; i++)
		if (text.data[i] != ' ' && text.data[i] != '\t')
			return false;
	return true;
}

size_t row_width(const struct row *row)
{
	size_t width = row->nr;

	while (width && is_blank(row->field[width - 1]))
		width--;
	return width;
}

size_t row_find_name(const struct row *header, const char *name, size_t *column)
{
	struct bytes wanted = bytes_trim(bytes_of(name));
	size_t matches = 0;

	for (size_t i = 0; i < header->nr; i++) {
		struct bytes field = bytes_trim(header->field[i]);

		if (field.len == wanted.len && !strncasecmp(field.data, wanted.data, field.len)) {
			*column = i;
			matches++;
		}
	}
	return matches;
}

bool is_column_number(const char *choice)
{
	return *choice && !choice[strspn(choice, "0123456789")];
}

/* A number can only be a name if the row has a field of that name, and none of that number. */
static bool must_be_a_name(const struct row *first, const char *choice)
{
	size_t column;

	if (!choice)
		return false;
	if (!is_column_number(choice))
		return true;
	return strtoul(choice, NULL, 10) - 1 >= first->nr && row_find_name(first, choice, &column);
}

bool row_is_header(const struct row *first, const struct read_options *options)
{
	if (options->header != HEADER_UNKNOWN)
		return options->header == HEADER_YES;
	return must_be_a_name(first, options->key_column) ||
	       must_be_a_name(first, options->value_column);
}

bool rows_may_be_short(const struct row *first, const struct read_options *options)
{
	return (options->key_column || options->value_column) && row_is_header(first, options);
}

struct shape row_shape(const struct row *first, const struct read_options *options)
{
	struct shape shape = { .least = 1, .most = first->nr };

	if (first->nr > 1 && !rows_may_be_short(first, options))
		shape.least = MAX(row_width(first), 2);
	return shape;
}

bool row_fits(const struct row *row, struct shape shape)
{
	return row->nr >= shape.least && row_width(row) <= shape.most;
}
