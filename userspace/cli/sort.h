/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Sorting any number of records by key, in bounded memory. What does not fit goes
 * to an unnamed file in $TMPDIR, or else /var/tmp. Nothing here prints or exits.
 */
#ifndef YONDER_CLI_SORT_H
#define YONDER_CLI_SORT_H

#include "input/reader.h"

#define SORT_MEMORY (48 << 20)

struct sorter;

/* Sorts in @memory bytes, which must hold the largest record. NULL if memory is short. */
struct sorter *sorter_open(size_t memory);
void sorter_close(struct sorter *sorter);

/* Copies @record in. False from the first error on. */
bool sorter_add(struct sorter *sorter, const struct record *record);

/*
 * Gives the next record in key order, valid until the next call; no more can then be added.
 * Of the records with one key it gives the last, and says in @repeats how many came before
 * that. False at the end, and from the first error on.
 */
bool sorter_next(struct sorter *sorter, struct record *record);

/* The cause of the first error and its remedy, or NULL if there was none. */
const char *sorter_error(const struct sorter *sorter);

#endif
