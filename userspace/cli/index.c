// SPDX-License-Identifier: GPL-2.0-only
/* yonder index */
#include <inttypes.h>
#include <stdlib.h>

#include "cli.h"

static int index_create(const struct args *args)
{
	int policy = arg_choice(args, "leases", YONDER_LEASES_AUTO);
	const char *on = arg_string(args, "on");
	mode_t mode = object_new_mode(args);

	must(yonder_index_create_mode(args->operand[0], on ? server_resolve(on).text : NULL, policy,
				      mode));
	return EXIT_DONE;
}

static int index_list(const struct args *args)
{
	return object_list(args, YONDER_KIND_INDEX,
			   COLUMNS({ "NAME", "name" }, { "USED", "remote_bytes" },
				   { "MODE", "mode" }, { "UID", "uid" }, { "GID", "gid" },
				   { "LEASES", "lease_policy" }, { "HOME", "home" },
				   { "HEALTH", "health" }));
}

static json_object *describe_holder(const struct yonder_holder *holder)
{
	static const char *const modes[] = { "none", "shared", "read", "exclusive" };
	struct bytes from = { (const char *)holder->from, holder->from_len };
	struct bytes to = { (const char *)holder->to, holder->to_len };
	json_object *lease = json_new();
	char range[2 * sizeof(struct phrase) + 8];

	json_add_text(lease, "host", holder->host);
	json_add_text(lease, "mode", NAME_OF(modes, holder->mode));
	json_add_bool(lease, "this_host", holder->flags & YONDER_HOLDER_SELF);
	json_add_bool(lease, "explicit", holder->flags & YONDER_HOLDER_EXPLICIT);
	if (from.len)
		json_add_bytes(lease, "from", from);
	if (to.len)
		json_add_bytes(lease, "to", to);
	snprintf(range, sizeof(range), "%s to %s", from.len ? text_excerpt(from).text : "start",
		 to.len ? text_excerpt(to).text : "end");
	json_add_text(lease, "range", range);
	return lease;
}

static json_object *describe_leases(const struct yonder_object_info *info)
{
	json_object *array = json_new_array();
	struct yonder_holder *holders;
	int nr = must(yonder_object_holders(info->name, &holders));

	for (int i = 0; i < nr; i++)
		json_append(array, describe_holder(&holders[i]));
	free(holders);
	return array;
}

static void print_section(json_object *array, const struct column *columns)
{
	if (json_object_array_length(array))
		putchar('\n');
	output_table(array, columns);
}

static int index_info(const struct args *args)
{
	json_object *report, *servers, *leases;
	struct yonder_object_info info;

	must(yonder_object_stat(args->operand[0], YONDER_KIND_INDEX, &info));
	report = describe_object_info(&info);
	servers = object_describe_shares(info.name);
	leases = describe_leases(&info);
	json_add(report, "servers", servers);
	json_add(report, "leases", leases);

	if (arg_flag(args, "json")) {
		output_json(report);
	} else {
		output_fields(report,
			      COLUMNS({ "name", "name" }, { "health", "health" },
				      { "home", "home" }, { "pinned", "pinned" },
				      { "uid", "uid" }, { "gid", "gid" },
				      { "mode", "mode" }, { "leases", "lease_policy" },
				      { "in use", "remote_bytes" },
				      { "reserved", "segment_bytes" }));
		print_section(servers,
			      COLUMNS({ "SERVER", "address" }, { "SEGMENTS", "segments" },
				      { "RESERVED", "segment_bytes" }, { "IN USE", "remote_bytes" },
				      { "HEALTH", "health" }));
		print_section(leases, COLUMNS({ "HOLDER", "host" }, { "LEASE", "mode" },
					      { "KEYS", "range" }));
	}
	json_object_put(report);
	return EXIT_DONE;
}

static json_object *describe_check(const struct yonder_check *check)
{
	json_object *report = json_new();

	json_add_bool(report, "ok", !check->errors);
	json_add_count(report, "errors", check->errors);
	if (check->errors)
		json_add_text(report, "first_error", check->why);
	json_add_count(report, "records", check->records);
	json_add_count(report, "height", check->height);
	json_add_count(report, "leaves", check->leaves);
	json_add_count(report, "inner_nodes", check->inner_nodes);
	json_add_count(report, "unfinished", check->unfinished);
	json_add_count(report, "allocated_bytes", check->allocated_bytes);
	json_add_count(report, "node_bytes", check->node_bytes);
	json_add_count(report, "value_bytes", check->value_bytes);
	json_add_count(report, "leaked_bytes", check->leaked_bytes);
	json_add_count(report, "reclaimed_bytes", check->reclaimed_bytes);
	return report;
}

static const struct column check_fields[] = {
	{ "records", "records" },
	{ "height", "height" },
	{ "leaves", "leaves" },
	{ "inner nodes", "inner_nodes" },
	{ "unfinished changes", "unfinished" },
	{ "allocated", "allocated_bytes" },
	{ "  to nodes", "node_bytes" },
	{ "  to values", "value_bytes" },
	{ "  leaked", "leaked_bytes" },
	{ "reclaimed", "reclaimed_bytes" },
	{ "errors", "errors" },
	{}
};

static int index_check(const struct args *args)
{
	bool repair = arg_flag(args, "repair");
	const char *name = args->operand[0];
	int fd = must(yonder_open(name, YONDER_OPEN_WRITE));
	struct yonder_check check;
	json_object *report;

	must(yonder_index_check(fd, repair ? YONDER_CHECK_REPAIR : 0, &check));
	report = describe_check(&check);
	if (arg_flag(args, "json"))
		output_json(report);
	else
		output_fields(report, check_fields);
	json_object_put(report);

	if (check.errors)
		die(EXIT_NEGATIVE, "index '%s' is corrupt: %s", name, check.why);
	if (check.leaked_bytes && !repair)
		complain("'yonder index check %s --repair' reclaims what has leaked", name);
	return EXIT_DONE;
}

static int index_drop(const struct args *args)
{
	return object_drop(args, YONDER_KIND_INDEX);
}

static int set_lease(const struct args *args, enum yonder_lease_mode mode)
{
	struct yonder_range range = range_from_args(args);
	int fd = must(yonder_open(args->operand[0], YONDER_OPEN_WRITE));

	must(yonder_set_lease(fd, &range, mode));
	return EXIT_DONE;
}

static int index_lease(const struct args *args)
{
	return set_lease(args, arg_flag(args, "read") ? YONDER_LEASE_READ : YONDER_LEASE_EXCLUSIVE);
}

static int index_release(const struct args *args)
{
	return set_lease(args, YONDER_LEASE_NONE);
}

const struct command index_commands[] = {
	{
		.name = "index create",
		.operands = "NAME",
		.summary = "create an empty index",
		.example = "users",
		.options = OPTIONS({ "on", "ADDR", "keep all of it on this server" },
				   { "leases", "auto|manual|off",
				     "granted as use allows (default), on request, or never" },
				   OPTION_MODE),
		.run = index_create,
	}, {
		.name = "index list",
		.operands = "",
		.summary = "list the indexes of the pool",
		.example = "--json",
		.options = OPTIONS(OPTION_JSON),
		.run = index_list,
	}, {
		.name = "index info",
		.operands = "NAME",
		.summary = "show an index's memory, servers and leases",
		.example = "users",
		.options = OPTIONS(OPTION_JSON),
		.run = index_info,
	}, {
		.name = "index check",
		.operands = "NAME",
		.summary = "verify an index and account for its memory, while other users wait",
		.example = "users --repair",
		.options = OPTIONS({ "repair", NULL, "reclaim what crashed hosts have leaked" },
				   OPTION_JSON),
		.run = index_check,
	}, {
		.name = "index drop",
		.operands = "NAME",
		.summary = "destroy an index",
		.example = "users",
		.options = OPTIONS(OPTION_YES),
		.run = index_drop,
	}, {
		.name = "index lease",
		.operands = "NAME",
		.summary = "give this host a range of keys to cache, by default all",
		.example = "users --from a --to n",
		.options = OPTIONS(OPTION_FROM, OPTION_TO, OPTION_PREFIX, OPTION_HEX,
				   { "read", NULL, "for reading, which other hosts can share" }),
		.run = index_lease,
	}, {
		.name = "index release",
		.operands = "NAME",
		.summary = "give up this host's leases, by default on all keys",
		.example = "users",
		.options = OPTIONS(OPTION_FROM, OPTION_TO, OPTION_PREFIX, OPTION_HEX),
		.run = index_release,
	},
	{}
};
