/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * All that the commands print. Each describes its result once, as JSON, and
 * tables for people are drawn from that.
 */
#ifndef YONDER_CLI_OUTPUT_H
#define YONDER_CLI_OUTPUT_H

#include <json-c/json_object.h>
#include <stdarg.h>

#include "common/text.h"

/* A line on standard error, with whatever could drive a terminal escaped. */
__printf(1, 0) void vcomplain(const char *format, va_list args);
__printf(1, 2) void complain(const char *format, ...);
__printf(2, 3) _Noreturn void die(int status, const char *format, ...);

/* Returns @pointer, the result of an allocation, or exits if it is NULL. */
void *need(void *pointer);

/* Like calloc(), but exits if memory is short. */
void *allocate(size_t nr, size_t size);

/* Exits if standard output cannot be written. */
void output_flush(void);

bool output_is_terminal(void);

/* A key or a value: exact in a pipe or a file, escaped on a terminal. */
void output_bytes(struct bytes bytes, const char *spared);
void output_hex(struct bytes bytes);

json_object *json_new(void);
json_object *json_new_array(void);
void json_add(json_object *object, const char *name, json_object *value);
void json_add_text(json_object *object, const char *name, const char *text);
void json_add_count(json_object *object, const char *name, uint64_t count);
void json_add_real(json_object *object, const char *name, double real);
void json_add_bool(json_object *object, const char *name, bool truth);

/* Makes the member @name null, whether or not it was there. Tables show that as "unknown". */
void json_set_unknown(json_object *object, const char *name);

/* Adds @bytes as the string @name if they are plain text, and else in hex as @name_hex. */
void json_add_bytes(json_object *object, const char *name, struct bytes bytes);
void json_add_hex(json_object *object, const char *name, struct bytes bytes);

/* Appends and returns @element, which @array now owns. */
json_object *json_append(json_object *array, json_object *element);

void output_json(json_object *value);
void output_json_line(json_object *value);

/* A member whose name ends in "_bytes" is shown as a size. Lists end in zeros. */
struct column {
	const char *title;
	const char *member;
};

#define COLUMNS(...) ((const struct column[]){ __VA_ARGS__, {} })

/* A row for each object of @array, and nothing if there is none. */
void output_table(json_object *array, const struct column *columns);

/* A line for each of @fields that @object has. */
void output_fields(json_object *object, const struct column *fields);

#endif
