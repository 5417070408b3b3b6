// SPDX-License-Identifier: GPL-2.0-only
/* yonder doctor: the usual causes of trouble, each with the command that mends it. */
#include <stdlib.h>
#include <unistd.h>

#include "../cli.h"
#include "../clock.h"
#include "../watch/machine.h"
#include "checks.h"

#define WAIT_DEFAULT	5
#define WAIT_MAX	3600
#define POLL_US		50000

/* Once each has had its first try, or the time is up. */
static int list_servers(struct yonder_server_info **servers, double seconds)
{
	uint64_t deadline = now_ns() + (uint64_t)(seconds * NS_PER_SEC);

	for (;;) {
		int nr = must(yonder_server_list(servers));
		bool settled = true;

		for (int i = 0; i < nr; i++)
			settled &= (*servers)[i].status != YONDER_STATUS_CONNECTING;
		if (settled || now_ns() >= deadline)
			return nr;
		free(*servers);
		usleep(POLL_US);
	}
}

static bool any_answers(const struct yonder_server_info *servers, int nr)
{
	for (int i = 0; i < nr; i++)
		if (servers[i].capacity)
			return true;
	return false;
}

static void check_borrower(struct exam *exam, double wait)
{
	struct yonder_server_info *servers = NULL;
	bool usable = check_module(exam);
	int nr = usable ? list_servers(&servers, wait) : 0;
	struct phrase netdev = {};

	for (int i = 0; i < nr && !*netdev.text; i++)
		netdev = bare_netdev(&servers[i]);
	check_rdma(exam, netdev.text);
	if (usable && !nr) {
		find(exam, VERDICT_FAULT, "server", "this host lists no servers");
		mend(exam, "%syonder server add ADDR", exam->sudo);
	}
	for (int i = 0; i < nr; i++)
		check_server(exam, &servers[i]);
	check_room(exam, servers, nr);
	if (usable)
		check_losses(exam);
	if (any_answers(servers, nr))
		check_objects(exam, servers, nr);
	free(servers);
}

static int doctor(const struct args *args)
{
	struct exam exam = { .sudo = machine_is_root() ? "" : "sudo " };
	double wait = arg_real(args, "wait", WAIT_MAX, WAIT_DEFAULT);
	uint64_t lend = arg_size(args, "lend", 1ULL << 46, 0);

	if (arg_flag(args, "accept-loss"))
		must(yonder_loss_accept());
	exam.findings = json_new_array();
	if (arg_flag(args, "lend"))
		check_rdma(&exam, "");
	else
		check_borrower(&exam, wait);
	check_memlock(&exam, lend);

	if (arg_flag(args, "json"))
		output_json(exam.findings);
	else
		print_findings(&exam);
	json_object_put(exam.findings);
	return exam.faults ? EXIT_NEGATIVE : EXIT_DONE;
}

const struct command doctor_commands[] = {
	{
		.name = "doctor",
		.operands = "",
		.summary = "find what is wrong, and print the command that mends it",
		.example = "--lend 64G",
		.options = OPTIONS({ "lend", "SIZE",
				     "check for running a server instead, which needs no module" },
				   { "wait", "SECONDS", "for first tries at connecting (5)" },
				   { "accept-loss", NULL,
				     "first have the pool forget that it has lost objects" },
				   OPTION_JSON),
		.run = doctor,
	},
	{}
};
