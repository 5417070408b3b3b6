// SPDX-License-Identifier: GPL-2.0-only
/* yonder server rebalance */
#include <signal.h>

#include "cli.h"
#include "progress.h"

/**
 * struct tally - what has moved so far
 * @progress: the bar
 * @rows: one for each object and pair of servers, in the order of their first moves
 * @index: the same rows, by those three
 * @bytes: in all
 */
struct tally {
	struct progress progress;
	json_object *rows;
	json_object *index;
	uint64_t bytes;
};

static volatile sig_atomic_t interrupted;

static void note_signal(int number)
{
	interrupted = 1;
}

/* Stop after the segment that is under way, and report. A second signal does not wait. */
static void catch_signals(void)
{
	const struct sigaction action = { .sa_handler = note_signal, .sa_flags = SA_RESETHAND };

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

static json_object *find_row(struct tally *tally, const struct yonder_move *move)
{
	char key[sizeof(*move)];
	json_object *row;

	snprintf(key, sizeof(key), "%s %s %s", move->name, move->from, move->to);
	if (json_object_object_get_ex(tally->index, key, &row))
		return row;
	row = json_append(tally->rows, json_new());
	json_add_text(row, "name", move->name);
	json_add_text(row, "from", move->from);
	json_add_text(row, "to", move->to);
	json_add(tally->index, key, json_object_get(row));
	return row;
}

static void add_to(json_object *row, const char *name, uint64_t more)
{
	json_add_count(row, name, json_object_get_uint64(json_object_object_get(row, name)) + more);
}

static int note_step(const struct yonder_rebalance *step, void *arg)
{
	struct tally *tally = arg;

	if (step->move.bytes) {
		json_object *row = find_row(tally, &step->move);

		add_to(row, "segments", 1);
		add_to(row, "moved_bytes", step->move.bytes);
	}
	tally->bytes = step->moved;
	tally->progress.total = step->total;
	if (step->total)
		progress_show_bytes(&tally->progress, step->moved);
	return interrupted;
}

static void print_json(const struct tally *tally, bool done)
{
	json_object *report = json_new();

	json_add_bool(report, "done", done);
	json_add_count(report, "moved_bytes", tally->bytes);
	json_add(report, "moves", json_object_get(tally->rows));
	output_json(report);
	json_object_put(report);
}

static void print_table(const struct tally *tally, bool done)
{
	output_table(tally->rows, COLUMNS({ "NAME", "name" }, { "FROM", "from" }, { "TO", "to" },
					  { "SEGMENTS", "segments" }, { "MOVED", "moved_bytes" }));
	if (done)
		printf("moved %s; the pool is as even as its segments and their placement allow\n",
		       tally->bytes ? text_size(tally->bytes).text : "nothing");
	else if (tally->bytes)
		printf("moved %s\n", text_size(tally->bytes).text);
}

static int server_rebalance(const struct args *args)
{
	struct tally tally = { .rows = json_new_array(), .index = json_new() };
	int err;

	catch_signals();
	progress_begin(&tally.progress, "rebalancing", 0);
	err = yonder_server_rebalance(note_step, &tally);
	progress_end(&tally.progress);

	if (arg_flag(args, "json"))
		print_json(&tally, !err);
	else
		print_table(&tally, !err);
	json_object_put(tally.index);
	json_object_put(tally.rows);
	output_flush();
	must(err);
	return EXIT_DONE;
}

const struct command rebalance_commands[] = {
	{
		.name = "server rebalance",
		.operands = "",
		.summary = "even out the pool, by moving segments to the emptier servers",
		.example = "--json",
		.options = OPTIONS(OPTION_JSON),
		.run = server_rebalance,
	},
	{}
};
