// SPDX-License-Identifier: GPL-2.0-only
/* reconnect ADDR COUNT: adds the only server, and removes it; so often. */
#include <stdlib.h>
#include <yonder.h>

#include "support/must.h"

int main(int argc, char **argv)
{
	if (argc != 3)
		die("usage: reconnect ADDR COUNT");

	for (unsigned long left = strtoul(argv[2], NULL, 10); left; left--) {
		must(yonder_server_add(argv[1]));
		must(yonder_server_remove(argv[1]));
	}
	return 0;
}
