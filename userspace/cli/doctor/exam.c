// SPDX-License-Identifier: GPL-2.0-only
#include "exam.h"

__printf(1, 0)
static json_object *vformat(const char *format, va_list args)
{
	char text[512];

	vsnprintf(text, sizeof(text), format, args);
	return json_object_new_string(text);
}

void find(struct exam *exam, enum verdict verdict, const char *check, const char *format, ...)
{
	static const char *const names[] = { "ok", "note", "fault" };
	json_object *finding = json_append(exam->findings, json_new());
	va_list args;

	json_add_text(finding, "check", check);
	json_add_text(finding, "verdict", names[verdict]);
	va_start(args, format);
	json_add(finding, "text", vformat(format, args));
	va_end(args);
	exam->mends = json_new_array();
	json_add(finding, "mend", exam->mends);
	exam->faults += verdict == VERDICT_FAULT;
}

void mend(struct exam *exam, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	json_append(exam->mends, vformat(format, args));
	va_end(args);
}

static void print_line(const char *label, json_object *text)
{
	printf("%-7s", label);
	text_write_escaped(stdout, bytes_of(json_object_get_string(text)), "");
	putchar('\n');
}

void print_findings(const struct exam *exam)
{
	for (size_t i = 0; i < json_object_array_length(exam->findings); i++) {
		json_object *finding = json_object_array_get_idx(exam->findings, i);
		json_object *mends = json_object_object_get(finding, "mend");
		const char *verdict = json_object_get_string(json_object_object_get(finding,
										    "verdict"));

		print_line(strcmp(verdict, "fault") ? verdict : "FAULT",
			   json_object_object_get(finding, "text"));
		for (size_t j = 0; j < json_object_array_length(mends); j++)
			print_line("         ", json_object_array_get_idx(mends, j));
	}
}
