// SPDX-License-Identifier: GPL-2.0-only
/* yonder chmod and chown, and what else is the same for every kind of object */
#include <ctype.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"
#include "mode.h"

#define NO_ID ((uint32_t)-1)

json_object *object_describe_shares(const char *name)
{
	json_object *array = json_new_array();
	struct yonder_share *shares;
	int nr = must(yonder_object_shares(name, &shares));

	for (int i = 0; i < nr; i++)
		json_append(array, describe_share(&shares[i]));
	free(shares);
	return array;
}

int object_list(const struct args *args, enum yonder_kind kind, const struct column *columns)
{
	json_object *array = json_new_array();
	struct yonder_object_info *infos;
	bool partial;
	int nr = must(yonder_object_list(kind, &infos, &partial));

	for (int i = 0; i < nr; i++)
		json_append(array, describe_object_info(&infos[i]));
	if (arg_flag(args, "json"))
		output_json(array);
	else
		output_table(array, columns);
	json_object_put(array);
	free(infos);
	if (partial)
		die(EXIT_TROUBLE, "the list may be incomplete: %s; run 'yonder doctor'",
		    yonder_error());
	return EXIT_DONE;
}

static bool confirm_drop(const char *name, enum yonder_kind kind)
{
	struct yonder_object_info info;
	char answer[16];

	must(yonder_object_stat(name, kind, &info));
	if (info.flags & YONDER_OBJECT_NO_USAGE)
		fprintf(stderr, "Drop '%s' and all its data, for every host? [y/N] ", name);
	else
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

static mode_t change_mode(const struct args *args, const char *text, mode_t mode)
{
	if (!mode_apply(text, &mode))
		usage_error(args, "a mode is octal up to 777, or such as g+w,o-r; not '%s'", text);
	return mode;
}

mode_t object_new_mode(const struct args *args)
{
	const char *text = arg_string(args, "mode");
	mode_t mode = text ? change_mode(args, text, YONDER_MODE_DEFAULT) : YONDER_MODE_DEFAULT;

	umask(0);
	return mode;
}

static int object_chmod(const struct args *args)
{
	const char *text = args->operand[0], *name = args->operand[1];
	struct yonder_object_info info;

	/* Wrong usage is reported before the pool is asked anything. */
	change_mode(args, text, 0);
	must(yonder_object_stat(name, 0, &info));
	/* The change would wait for the home, and then put a mode that was made from nothing. */
	if (info.flags & YONDER_OBJECT_NO_ATTRS)
		die(EXIT_TROUBLE, "the home of '%s', server %s, is down or has lost it", name,
		    info.home);
	must(yonder_object_chmod(name, change_mode(args, text, info.mode)));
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
