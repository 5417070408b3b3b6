/* SPDX-License-Identifier: GPL-2.0-only */
/* The findings of one run of doctor, each with the commands that mend it. */
#ifndef YONDER_CLI_EXAM_H
#define YONDER_CLI_EXAM_H

#include "../output.h"

enum verdict {
	VERDICT_OK,
	VERDICT_NOTE,		/* it stands in the way of some uses only */
	VERDICT_FAULT,
};

struct exam {
	json_object *findings;
	json_object *mends;	/* of the latest finding */
	const char *sudo;
	int faults;
};

/* Adds a finding. @check is the word by which JSON's readers tell its subject. */
__printf(4, 5)
void find(struct exam *exam, enum verdict verdict, const char *check, const char *format, ...);

/* Adds a line of shell to the latest finding. One for another host says so in a comment. */
__printf(2, 3) void mend(struct exam *exam, const char *format, ...);

void print_findings(const struct exam *exam);

#endif
