// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "command.h"
#include "output.h"

#define TABLE_COLUMNS_MAX 16

void vcomplain(const char *format, va_list args)
{
	char message[1024];

	vsnprintf(message, sizeof(message), format, args);
	fflush(stdout);
	fprintf(stderr, "%s: ", program_invocation_short_name);
	text_write_escaped(stderr, bytes_of(message), "");
	fputc('\n', stderr);
}

void complain(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vcomplain(format, args);
	va_end(args);
}

void die(int status, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vcomplain(format, args);
	va_end(args);
	exit(status);
}

void *need(void *pointer)
{
	if (!pointer)
		die(EXIT_TROUBLE, "out of memory");
	return pointer;
}

void *allocate(size_t nr, size_t size)
{
	return need(calloc(nr ?: 1, size ?: 1));
}

void output_flush(void)
{
	if (fflush(stdout) || ferror(stdout))
		die(EXIT_TROUBLE, "cannot write the output: %s", strerror(errno));
}

bool output_is_terminal(void)
{
	static int terminal = -1;

	if (terminal < 0)
		terminal = isatty(STDOUT_FILENO);
	return terminal;
}

void output_bytes(struct bytes bytes, const char *spared)
{
	if (output_is_terminal())
		text_write_escaped(stdout, bytes, spared);
	else if (fwrite_unlocked(bytes.data, 1, bytes.len, stdout) != bytes.len)
		output_flush();
}

void output_hex(struct bytes bytes)
{
	char digits[1024 + 1];

	for (size_t at = 0, len; at < bytes.len; at += len) {
		len = MIN(bytes.len - at, sizeof(digits) / 2);
		hex_encode(digits, (struct bytes){ bytes.data + at, len });
		if (fwrite_unlocked(digits, 2, len, stdout) != len)
			output_flush();
	}
}

json_object *json_new(void)
{
	return need(json_object_new_object());
}

json_object *json_new_array(void)
{
	return need(json_object_new_array());
}

void json_add(json_object *object, const char *name, json_object *value)
{
	if (json_object_object_add(object, name, need(value)))
		need(NULL);
}

void json_set_unknown(json_object *object, const char *name)
{
	if (json_object_object_add(object, name, NULL))
		need(NULL);
}

json_object *json_append(json_object *array, json_object *element)
{
	return need(json_object_array_add(array, need(element)) ? NULL : element);
}

void json_add_text(json_object *object, const char *name, const char *text)
{
	json_add_bytes(object, name, bytes_of(text));
}

void json_add_count(json_object *object, const char *name, uint64_t count)
{
	json_add(object, name, json_object_new_uint64(count));
}

void json_add_real(json_object *object, const char *name, double real)
{
	char text[64];

	snprintf(text, sizeof(text), "%.*f", real >= 1000 ? 0 : real >= 10 ? 1 : 3, real);
	json_add(object, name, json_object_new_double_s(real, text));
}

void json_add_bool(json_object *object, const char *name, bool truth)
{
	json_add(object, name, json_object_new_boolean(truth));
}

void json_add_hex(json_object *object, const char *name, struct bytes bytes)
{
	char hex_name[64], *digits = allocate(2 * bytes.len + 1, 1);

	hex_encode(digits, bytes);
	snprintf(hex_name, sizeof(hex_name), "%s_hex", name);
	json_add(object, hex_name, json_object_new_string_len(digits, (int)bytes.len * 2));
	free(digits);
}

void json_add_bytes(json_object *object, const char *name, struct bytes bytes)
{
	if (text_suits_json(bytes))
		json_add(object, name, json_object_new_string_len(bytes.data, (int)bytes.len));
	else
		json_add_hex(object, name, bytes);
}

static const char *serialise(json_object *value, int flags)
{
	return need((void *)json_object_to_json_string_ext(value,
							   flags | JSON_C_TO_STRING_NOSLASHESCAPE));
}

void output_json(json_object *value)
{
	puts(serialise(value, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED));
}

/* Without the newline. */
void output_json_line(json_object *value)
{
	if (fputs(serialise(value, JSON_C_TO_STRING_PLAIN), stdout) < 0)
		output_flush();
}

static bool is_size(const char *member)
{
	const char *last = strrchr(member, '_');

	return last && !strcmp(last, "_bytes");
}

static bool has_member(json_object *object, const char *member)
{
	return json_object_object_get_ex(object, member, NULL);
}

static struct phrase cell(json_object *object, const char *member)
{
	json_object *value = json_object_object_get(object, member);
	struct phrase phrase;

	if (!has_member(object, member))
		return (struct phrase){ "-" };
	if (!value)
		return (struct phrase){ "unknown" };
	if (is_size(member))
		return text_size(json_object_get_uint64(value));
	snprintf(phrase.text, sizeof(phrase.text), "%s", json_object_get_string(value));
	return phrase;
}

/* Numbers line up on the right: a negative width, as for printf(), is for text. */
static int column_width(json_object *array, const struct column *column)
{
	size_t width = strlen(column->title);
	bool numeric = false;

	for (size_t i = 0; i < json_object_array_length(array); i++) {
		json_object *row = json_object_array_get_idx(array, i);
		json_object *value = json_object_object_get(row, column->member);

		width = MAX(width, strlen(cell(row, column->member).text));
		numeric |= value && !json_object_is_type(value, json_type_string);
	}
	if (numeric)
		return (int)width;
	return column[1].title ? -(int)width : 0;
}

static void print_row(json_object *row, const struct column *columns, const int *widths)
{
	for (int i = 0; columns[i].title; i++) {
		char text[sizeof(struct phrase) + 2];

		snprintf(text, sizeof(text), "%s%*s", i ? "  " : "", widths[i],
			 row ? cell(row, columns[i].member).text : columns[i].title);
		text_write_escaped(stdout, bytes_of(text), "");
	}
	putchar('\n');
}

void output_table(json_object *array, const struct column *columns)
{
	int widths[TABLE_COLUMNS_MAX];

	if (!json_object_array_length(array))
		return;
	for (int i = 0; columns[i].title; i++)
		widths[i] = column_width(array, &columns[i]);
	print_row(NULL, columns, widths);
	for (size_t i = 0; i < json_object_array_length(array); i++)
		print_row(json_object_array_get_idx(array, i), columns, widths);
}

void output_fields(json_object *object, const struct column *fields)
{
	int width = 0;

	for (const struct column *field = fields; field->title; field++)
		if (has_member(object, field->member))
			width = MAX(width, (int)strlen(field->title));
	for (const struct column *field = fields; field->title; field++) {
		if (!has_member(object, field->member))
			continue;
		printf("%-*s  ", width, field->title);
		text_write_escaped(stdout, bytes_of(cell(object, field->member).text), "");
		putchar('\n');
	}
}
