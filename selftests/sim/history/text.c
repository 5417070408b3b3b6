// SPDX-License-Identifier: GPL-2.0-only
/* Histories as text. */
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <linux/compiler.h>
#include <stdlib.h>
#include <string.h>

#include "history.h"

#define HEADER		"yonder-history 1\n"
#define ERRNO_LAST	EHWPOISON

static const char *const opcode_names[] = {
	[YONDER_OP_GET] = "get",	 [YONDER_OP_PUT] = "put",
	[YONDER_OP_INSERT] = "insert",	 [YONDER_OP_REPLACE] = "replace",
	[YONDER_OP_CAS] = "cas",	 [YONDER_OP_DELETE] = "delete",
	[YONDER_OP_SCAN] = "scan",	 [YONDER_OP_COUNT] = "count",
};

/* In the order of their bits. */
static const char *const flag_names[] = { "linked", "reverse", "after", "keys-only" };

static const char *status_name(int status)
{
	return status ? strerrorname_np(-status) ?: "?" : "ok";
}

void history_print_key(const struct history_key *key, FILE *file)
{
	if (!key->len)
		fputc('%', file);
	for (u32 i = 0; i < key->len; i++)
		fprintf(file, isgraph(key->bytes[i]) && key->bytes[i] != '%' ? "%c" : "%%%02x",
			key->bytes[i]);
}

void history_print_op(const struct history *history, const struct history_op *op, FILE *file)
{
	fprintf(file, "%s ", opcode_names[op->opcode]);
	history_print_key(&history->keys[op->key], file);
	fprintf(file, " %s", status_name(op->status));
	if (history_is_range(op->opcode)) {
		fputs(" to=", file);
		history_print_key(&history->keys[op->end], file);
		fprintf(file, " limit=%llu count=%llu%s", op->limit, op->count,
			op->more ? " more" : "");
	}
	if (op->value)
		fprintf(file, " value=%llx", op->value);
	if (op->expected)
		fprintf(file, " expected=%llx", op->expected);
	if (op->ended)
		fprintf(file, " ended=%llu", op->ended);
	for (u32 bit = 0; bit < ARRAY_SIZE(flag_names); bit++)
		if (op->flags & 1 << bit)
			fprintf(file, " %s", flag_names[bit]);
	fputc('\n', file);
}

static void write_op(const struct history *history, const struct history_op *op, FILE *file)
{
	history_print_op(history, op, file);
	for (u32 i = 0; op->opcode == YONDER_OP_SCAN && i < op->count; i++) {
		const struct history_record *record = &history->records[op->first_record + i];

		fputs("record ", file);
		history_print_key(&history->keys[record->key], file);
		fprintf(file, " %llx\n", record->value);
	}
}

void history_write(const struct history *history, FILE *file)
{
	fputs(HEADER, file);
	for (u32 i = 0; i < history->nr_batches; i++) {
		const struct history_batch *batch = &history->batches[i];

		fprintf(file, "batch %u %llu %lld %lld\n", batch->client, batch->called,
			(s64)batch->returned, (s64)batch->settled);
		for (u32 j = 0; j < batch->nr_ops; j++)
			write_op(history, &history->ops[batch->first_op + j], file);
		fputs("end\n", file);
	}
}

struct reader {
	struct history *history;
	char *rest;		/* of the line */
	bool in_batch;
	bool bad;
	u64 records_due;
};

static char *next_word(struct reader *reader)
{
	char *word = strsep(&reader->rest, " ");

	reader->bad |= !word;
	return word ?: "";
}

static u64 parse_number(struct reader *reader, const char *word, int base)
{
	char *end;
	u64 number = strtoull(word, &end, base);

	reader->bad |= end == word || *end;
	return number;
}

static u32 parse_key(struct reader *reader, const char *word)
{
	u8 key[YONDER_KEY_MAX];
	u32 len = 0;

	if (!strcmp(word, "%"))
		word++;
	while (*word && len < sizeof(key)) {
		if (*word != '%') {
			key[len++] = *word++;
		} else if (isxdigit(word[1]) && isxdigit(word[2])) {
			key[len++] = parse_number(reader, (char[]){ word[1], word[2], 0 }, 16);
			word += 3;
		} else {
			break;
		}
	}
	reader->bad |= *word;
	return history_key(reader->history, key, len);
}

static u32 parse_name(struct reader *reader, const char *word, const char *const *names, u32 nr)
{
	for (u32 i = 0; i < nr; i++)
		if (names[i] && !strcmp(word, names[i]))
			return i;
	reader->bad = true;
	return 0;
}

static int parse_status(struct reader *reader, const char *word)
{
	for (int status = 0; status >= -ERRNO_LAST; status--)
		if (!strcmp(word, status_name(status)))
			return status;
	reader->bad = true;
	return 0;
}

static void parse_field(struct reader *reader, struct history_op *op, char *text)
{
	const char *name = strsep(&text, "=");

	if (!text && !strcmp(name, "more"))
		op->more = true;
	else if (!text)
		op->flags |= 1 << parse_name(reader, name, flag_names, ARRAY_SIZE(flag_names));
	else if (!strcmp(name, "to"))
		op->end = parse_key(reader, text);
	else if (!strcmp(name, "limit"))
		op->limit = parse_number(reader, text, 10);
	else if (!strcmp(name, "count"))
		op->count = parse_number(reader, text, 10);
	else if (!strcmp(name, "ended"))
		op->ended = parse_number(reader, text, 10);
	else if (!strcmp(name, "value"))
		op->value = parse_number(reader, text, 16);
	else if (!strcmp(name, "expected"))
		op->expected = parse_number(reader, text, 16);
	else
		reader->bad = true;
}

static void parse_op(struct reader *reader, const char *name)
{
	struct history *history = reader->history;
	struct history_op op = {
		.batch = history->nr_batches - 1,
		.end = parse_key(reader, "%"),
		.first_record = history->nr_records,
	};

	op.opcode = parse_name(reader, name, opcode_names, ARRAY_SIZE(opcode_names));
	op.key = parse_key(reader, next_word(reader));
	op.status = parse_status(reader, next_word(reader));
	while (reader->rest)
		parse_field(reader, &op, next_word(reader));
	reader->records_due = op.opcode == YONDER_OP_SCAN ? op.count : 0;
	*array_push(history->ops, history->nr_ops) = op;
	history->batches[op.batch].nr_ops++;
}

static void parse_record(struct reader *reader)
{
	struct history_record record;

	record.key = parse_key(reader, next_word(reader));
	record.value = parse_number(reader, next_word(reader), 16);
	*array_push(reader->history->records, reader->history->nr_records) = record;
	reader->records_due--;
}

static void parse_batch(struct reader *reader)
{
	struct history_batch batch = { .first_op = reader->history->nr_ops };

	batch.client = parse_number(reader, next_word(reader), 10);
	batch.called = parse_number(reader, next_word(reader), 10);
	batch.returned = parse_number(reader, next_word(reader), 10);
	batch.settled = parse_number(reader, next_word(reader), 10);
	*array_push(reader->history->batches, reader->history->nr_batches) = batch;
	reader->in_batch = true;
}

/* A client that may die logs each batch before it runs, and again afterwards. */
static void end_batch(struct reader *reader)
{
	struct history *history = reader->history;
	struct history_batch *batch = &history->batches[history->nr_batches - 1];

	reader->in_batch = false;
	if (history->nr_batches > 1 && batch[-1].returned == HISTORY_NEVER &&
	    batch[-1].client == batch->client && batch[-1].called == batch->called) {
		memmove(&history->ops[batch[-1].first_op], &history->ops[batch->first_op],
			batch->nr_ops * sizeof(*history->ops));
		batch->first_op = batch[-1].first_op;
		history->nr_ops = batch->first_op + batch->nr_ops;
		for (u32 i = batch->first_op; i < history->nr_ops; i++)
			history->ops[i].batch--;
		batch[-1] = *batch;
		history->nr_batches--;
	}
}

static void parse_line(struct reader *reader)
{
	const char *word = next_word(reader);

	if (!reader->in_batch && !strcmp(word, "batch"))
		parse_batch(reader);
	else if (reader->records_due && !strcmp(word, "record"))
		parse_record(reader);
	else if (!reader->in_batch || reader->records_due)
		reader->bad = true;
	else if (!strcmp(word, "end"))
		end_batch(reader);
	else
		parse_op(reader, word);
	reader->bad |= !!reader->rest;
}

bool history_read(struct history *history, FILE *file, const char *name)
{
	struct reader reader = { .history = history };
	unsigned long number = 0;
	char *line = NULL;
	size_t size = 0;
	ssize_t len;

	/* A client that died while it wrote leaves half a line, or half a batch. */
	while (!reader.bad && (len = getline(&line, &size, file)) > 0 && line[len - 1] == '\n') {
		number++;
		if (!strcmp(line, HEADER))
			continue;
		line[len - 1] = 0;
		reader.rest = line;
		reader.bad = number == 1;
		parse_line(&reader);
	}
	free(line);
	if (reader.in_batch)
		history->nr_ops = history->batches[--history->nr_batches].first_op;
	if (reader.bad || !number)
		warnx("%s:%lu: not a line of a history of version 1", name, number);
	return !reader.bad && number;
}
