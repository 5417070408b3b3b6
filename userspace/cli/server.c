// SPDX-License-Identifier: GPL-2.0-only
/* yonder status, and yonder server */
#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli.h"
#include "clock.h"
#include "progress.h"
#include "selftest.h"

#define POLL_US		20000
#define WAIT_MAX	1e6

static bool is_listed(const char *host)
{
	struct yonder_server_info *servers;
	int nr = must(yonder_server_list(&servers));
	bool listed = false;

	for (int i = 0; i < nr; i++)
		listed |= bytes_start_with(bytes_of(servers[i].addr), host) &&
			  servers[i].addr[strlen(host)] == ':';
	free(servers);
	return listed;
}

static struct phrase numeric_host(const struct addrinfo *info)
{
	char digits[YONDER_ADDR_SIZE] = "";
	struct phrase host;

	getnameinfo(info->ai_addr, info->ai_addrlen, digits, sizeof(digits), NULL, 0,
		    NI_NUMERICHOST);
	snprintf(host.text, sizeof(host.text), info->ai_family == AF_INET6 ? "[%s]" : "%s", digits);
	return host;
}

struct phrase server_resolve(const char *addr)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	const char *port = strchrnul(addr, ':');
	struct addrinfo *infos;
	struct phrase result;
	char *host;
	int err;

	/* The module reads, and finds fault with, all that is not a name. */
	if (*addr == '[' || addr + strspn(addr, "0123456789.") == port ||
	    (*port && strchr(port + 1, ':'))) {
		snprintf(result.text, sizeof(result.text), "%s", addr);
		return result;
	}

	host = need(strndup(addr, port - addr));
	err = getaddrinfo(host, NULL, &hints, &infos);
	if (err)
		die(EXIT_TROUBLE, "cannot find the address of '%s': %s", host, gai_strerror(err));

	/* Of a host's several addresses, the one in the pool is the one meant. */
	result = numeric_host(infos);
	for (const struct addrinfo *info = infos->ai_next; info; info = info->ai_next)
		if (is_listed(numeric_host(info).text))
			result = numeric_host(info);
	strncat(result.text, port, sizeof(result.text) - strlen(result.text) - 1);
	freeaddrinfo(infos);
	free(host);
	return result;
}

static json_object *describe_server(const struct yonder_server_info *server)
{
	static const char *const states[] = {
		[YONDER_STATUS_CONNECTING] = "connecting",
		[YONDER_STATUS_UP] = "up",
		[YONDER_STATUS_DOWN] = "down",
	};
	static const char *const from_its_answer[] = {
		"capacity_bytes", "used_bytes", "free_bytes", "held_bytes", "locks", "lock_words",
		"closed"
	};
	json_object *object = json_new();

	json_add_text(object, "address", server->addr);
	json_add_text(object, "state", NAME_OF(states, server->status));
	json_add_text(object, "id", text_id(server->id).text);
	json_add_count(object, "capacity_bytes", server->capacity);
	json_add_count(object, "used_bytes", server->capacity - server->free);
	json_add_count(object, "free_bytes", server->free);
	json_add_count(object, "held_bytes", server->held);
	json_add_text(object, "access",
		      server->flags & YONDER_SERVER_ATTACHED ? "load/store" : "rdma");
	json_add_text(object, "locks",
		      server->flags & YONDER_SERVER_DEVICE_LOCKS ? "device" : "host");
	json_add_count(object, "lock_words", server->lock_words);
	json_add_bool(object, "closed", server->flags & YONDER_SERVER_CLOSED);
	if (!server->id)
		json_set_unknown(object, "id");
	for (size_t i = 0; !server->capacity && i < ARRAY_SIZE(from_its_answer); i++)
		json_set_unknown(object, from_its_answer[i]);
	if (server->status == YONDER_STATUS_UP) {
		json_add_text(object, "lock_kind", selftest_lock_kind(server));
		json_add_text(object, "inline_test", selftest_word(server->inline_test));
		json_add_text(object, "atomics_test", selftest_word(server->atomics_test));
	}
	if (server->status != YONDER_STATUS_UP && *server->error)
		json_add_text(object, "error", server->error);
	return object;
}

static json_object *describe_servers(const struct yonder_server_info *servers, int nr)
{
	json_object *array = json_new_array();

	for (int i = 0; i < nr; i++)
		json_append(array, describe_server(&servers[i]));
	return array;
}

static void print_servers(json_object *array)
{
	output_table(array, COLUMNS({ "SERVER", "address" }, { "STATE", "state" },
				    { "SIZE", "capacity_bytes" }, { "USED", "used_bytes" },
				    { "FREE", "free_bytes" }, { "LOCK MEMORY", "locks" },
				    { "ACCESS", "access" }, { "LOCKS", "lock_kind" },
				    { "INLINE", "inline_test" }, { "ATOMICS", "atomics_test" }));
}

static int count_up(const struct yonder_server_info *servers, int nr)
{
	int up = 0;

	for (int i = 0; i < nr; i++)
		up += servers[i].status == YONDER_STATUS_UP;
	return up;
}

static int wait_for_servers(struct yonder_server_info **servers, double seconds)
{
	uint64_t deadline = now_ns() + (uint64_t)(seconds * NS_PER_SEC);

	for (;;) {
		int nr = must(yonder_server_list(servers));

		if ((nr && count_up(*servers, nr) == nr) || now_ns() >= deadline)
			return nr;
		free(*servers);
		usleep(POLL_US);
	}
}

static void warn_of_limits(const struct yonder_server_info *server)
{
	if (server->flags & YONDER_SERVER_CLOSED)
		complain("%s takes nothing new: it is drained, being drained, or yet to join",
			 server->addr);
	if (selftest_lacks_atomics(server))
		complain("%s needs atomics that do not work from here; start it with %s",
			 server->addr, "'yonderd --locks auto' and at least one thread");
}

static int status(const struct args *args)
{
	struct yonder_server_info *servers;
	int nr = wait_for_servers(&servers, arg_real(args, "wait", WAIT_MAX, 0));
	json_object *report = json_new(), *array = describe_servers(servers, nr);
	bool ok = nr && count_up(servers, nr) == nr;
	struct yonder_version version;

	must(yonder_module_version(&version));
	json_add_bool(report, "ok", ok);
	json_add_text(report, "module_version", version.release);
	json_add_count(report, "servers_up", count_up(servers, nr));
	json_add(report, "servers", array);
	if (arg_flag(args, "json"))
		output_json(report);
	else
		print_servers(array);

	if (!nr)
		complain("the pool has no servers; add one with 'yonder server add ADDR'");
	for (int i = 0; i < nr; i++)
		if (servers[i].status != YONDER_STATUS_UP)
			complain("%s is not up: %s", servers[i].addr,
				 *servers[i].error ? servers[i].error : "no answer yet");
	for (int i = 0; i < nr && !arg_flag(args, "json"); i++)
		warn_of_limits(&servers[i]);
	json_object_put(report);
	free(servers);
	return ok ? EXIT_DONE : EXIT_TROUBLE;
}

static int server_list(const struct args *args)
{
	struct yonder_server_info *servers;
	int nr = must(yonder_server_list(&servers));
	json_object *array = describe_servers(servers, nr);

	if (arg_flag(args, "json"))
		output_json(array);
	else
		print_servers(array);
	json_object_put(array);
	free(servers);
	return EXIT_DONE;
}

static int server_add(const struct args *args)
{
	must(yonder_server_add(server_resolve(args->operand[0]).text));
	return EXIT_DONE;
}

static int server_remove(const struct args *args)
{
	struct phrase addr = server_resolve(args->operand[0]);

	if (arg_flag(args, "force"))
		must(yonder_server_force_remove(addr.text));
	else
		must(yonder_server_remove(addr.text));
	return EXIT_DONE;
}

static int server_attach(const struct args *args)
{
	must(yonder_server_attach(server_resolve(args->operand[0]).text, args->operand[1]));
	return EXIT_DONE;
}

static int server_detach(const struct args *args)
{
	must(yonder_server_detach(server_resolve(args->operand[0]).text));
	return EXIT_DONE;
}

static int server_release(const struct args *args)
{
	must(yonder_server_release(server_resolve(args->operand[0]).text, args->operand[1]));
	return EXIT_DONE;
}

struct moving {
	struct progress progress;
	uint64_t moved;
};

static int show_moving(uint64_t moved, uint64_t total, void *arg)
{
	struct moving *moving = arg;

	moving->moved = moved;
	moving->progress.total = total;
	if (total)
		progress_show_bytes(&moving->progress, moved);
	return 0;
}

static int server_drain(const struct args *args)
{
	struct phrase addr = server_resolve(args->operand[0]);
	struct moving moving = {};
	int err;

	progress_begin(&moving.progress, "draining", 0);
	err = yonder_server_drain(addr.text, show_moving, &moving);
	progress_end(&moving.progress);
	must(err);
	printf("moved %s; %s can be stopped. To retire it, run 'yonder server remove' first\n",
	       text_size(moving.moved).text, addr.text);
	return EXIT_DONE;
}

static int server_resize(const struct args *args)
{
	struct moving moving = {};
	uint64_t size;
	int err;

	if (!text_parse_size(args->operand[1], &size))
		usage_error(args, "SIZE is such as 512M or 1.5G; not '%s'", args->operand[1]);
	progress_begin(&moving.progress, "moving", 0);
	err = yonder_server_resize(server_resolve(args->operand[0]).text, size, show_moving,
				   &moving);
	progress_end(&moving.progress);
	must(err);
	return EXIT_DONE;
}

const struct command server_commands[] = {
	{
		.name = "status",
		.operands = "",
		.summary = "show the servers, and succeed only if all are up",
		.example = "--wait 10",
		.options = OPTIONS({ "wait", "SECONDS", "give them this long to come up" },
				   OPTION_JSON),
		.run = status,
	}, {
		.name = "server list",
		.operands = "",
		.summary = "list the pool's servers",
		.example = "--json",
		.options = OPTIONS(OPTION_JSON),
		.run = server_list,
	}, {
		.name = "server add",
		.operands = "ADDR[:PORT]",
		.summary = "add a server to the pool, for all hosts",
		.example = "192.0.2.7:9663",
		.run = server_add,
	}, {
		.name = "server remove",
		.operands = "ADDR[:PORT]",
		.summary = "take an empty server out of the pool, for all hosts",
		.example = "192.0.2.7:9663",
		.options = OPTIONS({ "force", NULL,
				     "it is switched off for good: give up what it holds" }),
		.run = server_remove,
	}, {
		.name = "server attach",
		.operands = "ADDR[:PORT] PATH",
		.summary = "reach a server's dax or shm store by load and store",
		.example = "192.0.2.7 /dev/dax0.0",
		.run = server_attach,
	}, {
		.name = "server detach",
		.operands = "ADDR[:PORT]",
		.summary = "go back to reaching a server's store by RDMA alone",
		.example = "192.0.2.7",
		.run = server_detach,
	}, {
		.name = "server release",
		.operands = "ADDR[:PORT] HOST",
		.summary = "let a server reuse what a host that is switched off had mapped",
		.example = "192.0.2.7 node4",
		.run = server_release,
	}, {
		.name = "server resize",
		.operands = "ADDR[:PORT] SIZE",
		.summary = "have a server lend more, or take memory back from it",
		.example = "192.0.2.7 32G",
		.run = server_resize,
	}, {
		.name = "server drain",
		.operands = "ADDR[:PORT]",
		.summary = "move all that a server holds to the others, so that it can be stopped",
		.example = "192.0.2.7",
		.run = server_drain,
	},
	{}
};
