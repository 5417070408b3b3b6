// SPDX-License-Identifier: GPL-2.0-only
/* reconnect ADDR COUNT: lists the only server, waits until it is up, and removes it; so often. */
#include <stdlib.h>
#include <yonder.h>

#include "lib/must.h"

static bool is_up(void)
{
	struct yonder_server_info *servers;
	bool up = must(yonder_server_list(&servers)) == 1 && servers->status == YONDER_STATUS_UP;

	free(servers);
	return up;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		die("usage: reconnect ADDR COUNT");

	for (unsigned long left = strtoul(argv[2], NULL, 10); left; left--) {
		double start = now();

		must(yonder_server_add(argv[1]));
		while (!is_up())
			if (!keep_polling(start))
				die("%s does not come up", argv[1]);
		must(yonder_server_remove(argv[1]));
	}
	return 0;
}
