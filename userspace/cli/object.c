// SPDX-License-Identifier: GPL-2.0-only
/* yonder chmod and chown, and what else is the same for every kind of object */
#include <ctype.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"

#define NO_ID ((uint32_t)-1)

static const char *const healths[] = {
	[YONDER_HEALTH_OK] = "ok",
	[YONDER_HEALTH_UNREACHABLE] = "unreachable",
	[YONDER_HEALTH_DAMAGED] = "damaged",
	[YONDER_HEALTH_LOST] = "lost",
};

json_object *object_describe(const struct yonder_object_info *info)
{
	static const char *const policies[] = { "auto", "manual", "off" };
	json_object *object = json_new();
	char mode[16];

	snprintf(mode, sizeof(mode), "%04o", info->mode);
	json_add_text(object, "name", info->name);
	json_add_text(object, "id", text_id(info->id).text);
	json_add_text(object, "health", NAME_OF(healths, info->health));
	if (*info->home)
		json_add_text(object, "home", info->home);
	json_add_bool(object, "pinned", info->flags & YONDER_OBJECT_PINNED);
	json_add_count(object, "uid", info->uid);
	json_add_count(object, "gid", info->gid);
	json_add_text(object, "mode", mode);
	if (info->kind == YONDER_KIND_INDEX) {
		json_add_text(object, "lease_policy", NAME_OF(policies, info->lease_policy));
	} else {
		json_add_count(object, "size_bytes", info->size);
		json_add_bool(object, "swap", info->flags & YONDER_OBJECT_SWAP);
	}
	json_add_count(object, "segments", info->segments);
	json_add_count(object, "segment_bytes", info->segment_bytes);
	json_add_count(object, "remote_bytes", info->remote_bytes);
	return object;
}

json_object *object_describe_shares(const char *name)
{
	json_object *array = json_new_array();
	struct yonder_share *shares;
	int nr = must(yonder_object_shares(name, &shares));

	for (int i = 0; i < nr; i++) {
		json_object *share = json_append(array, json_new());

		if (*shares[i].addr)
			json_add_text(share, "address", shares[i].addr);
		json_add_text(share, "id", text_id(shares[i].server_id).text);
		json_add_text(share, "health", NAME_OF(healths, shares[i].health));
		json_add_count(share, "segments", shares[i].segments);
		json_add_count(share, "segment_bytes", shares[i].segment_bytes);
		json_add_count(share, "remote_bytes", shares[i].remote_bytes);
	}
	free(shares);
	return array;
}

int object_list(const struct args *args, enum yonder_kind kind, const struct column *columns)
{
	json_object *array = json_new_array();
	struct yonder_object_info *infos;
	bool partial;
	int nr = must(yonder_object_list(kind, &infos, &partial));

	if (partial)
		complain("warning: the list may lack some: %s", yonder_error());
	for (int i = 0; i < nr; i++)
		json_append(array, object_describe(&infos[i]));
	if (arg_flag(args, "json"))
		output_json(array);
	else
		output_table(array, columns);
	json_object_put(array);
	free(infos);
	return EXIT_DONE;
}

static bool confirm_drop(const char *name, enum yonder_kind kind)
{
	struct yonder_object_info info;
	char answer[16];

	must(yonder_object_stat(name, kind, &info));
	fprintf(stderr, "Drop '%s' and its %s of data, for every host? [y/N] ", name,
		text_size(info.remote_bytes).text);
	fflush(stderr);
	return fgets(answer, sizeof(answer), stdin) && tolower((unsigned char)*answer) == 'y';
}

int object_drop(const struct args *args, enum yonder_kind kind)
{
	const char *name = args->operand[0];

	/* A question that nobody sees would be a hang. */
	if (!arg_flag(args, "yes") && isatty(STDIN_FILENO) && isatty(STDERR_FILENO) &&
	    !confirm_drop(name, kind))
		die(EXIT_TROUBLE, "'%s' was not dropped", name);
	must(yonder_object_drop(name, kind));
	return EXIT_DONE;
}

/* Consume those of @letters that start *@text, and add up what they stand for. */
static mode_t take_bits(const char **text, const char *letters, const mode_t *bits)
{
	mode_t sum = 0;

	for (; **text && strchr(letters, **text); (*text)++)
		sum |= bits[strchr(letters, **text) - letters];
	return sum;
}

/* Clauses such as "g+w,o=". */
static bool apply_symbolic_mode(const char *text, mode_t *mode)
{
	for (;; text++) {
		mode_t who = take_bits(&text, "ugoa", (mode_t[]){ 0700, 0070, 0007, 0777 }) ?: 0777;
		char action = *text++;
		mode_t bits;

		if (!action || !strchr("+-=", action))
			return false;
		bits = who & take_bits(&text, "rwx", (mode_t[]){ 0444, 0222, 0111 });
		if (action == '=')
			*mode &= ~who;
		*mode = action == '-' ? *mode & ~bits : *mode | bits;
		if (*text != ',')
			return !*text;
	}
}

static int object_chmod(const struct args *args)
{
	const char *text = args->operand[0], *name = args->operand[1];
	struct yonder_object_info info;
	unsigned long octal;
	mode_t mode = 0;
	char *end;

	octal = strtoul(text, &end, 8);
	if (isdigit((unsigned char)*text) && !*end && octal <= 0777) {
		mode = octal;
	} else if (apply_symbolic_mode(text, &mode)) {
		must(yonder_object_stat(name, 0, &info));
		mode = info.mode;
		apply_symbolic_mode(text, &mode);
	} else {
		usage_error(args, "a mode is octal up to 777, or such as g+w,o-r; not '%s'", text);
	}
	must(yonder_object_chmod(name, mode));
	return EXIT_DONE;
}

static uint32_t numeric_id(const char *text, const char *what)
{
	unsigned long long id;
	char *end;

	id = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || id >= NO_ID)
		die(EXIT_TROUBLE, "this host has no %s '%s'; a number will do", what, text);
	return id;
}

static int object_chown(const struct args *args)
{
	char *group = args->operand[0], *user = strsep(&group, ":");
	uint32_t uid = NO_ID, gid = NO_ID;

	if (*user) {
		const struct passwd *entry = getpwnam(user);

		uid = entry ? entry->pw_uid : numeric_id(user, "user");
	}
	if (group && *group) {
		const struct group *entry = getgrnam(group);

		gid = entry ? entry->gr_gid : numeric_id(group, "group");
	}
	if (uid == NO_ID && gid == NO_ID)
		usage_error(args, "name a user, a group or both");
	must(yonder_object_chown(args->operand[1], uid, gid));
	return EXIT_DONE;
}

const struct command object_commands[] = {
	{
		.name = "chmod",
		.operands = "MODE NAME",
		.summary = "say who may read and write an object, as for a file",
		.example = "640 users",
		.run = object_chmod,
	}, {
		.name = "chown",
		.operands = "USER[:GROUP] NAME",
		.summary = "change the owner or the group of an object",
		.example = "www-data:yonder users",
		.run = object_chown,
	},
	{}
};
