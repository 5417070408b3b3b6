// SPDX-License-Identifier: GPL-2.0-only
#include "cli.h"

static const struct command *const groups[] = {
	server_commands,
	rebalance_commands,
	key_commands,
	index_commands,
	object_commands,
	record_commands,
	load_commands,
	region_commands,
	disk_commands,
	bench_commands,
	top_commands,
	metrics_commands,
	doctor_commands,
	NULL
};

int main(int argc, char **argv)
{
	return command_dispatch("Use other hosts' memory over RDMA.", groups, argv);
}
