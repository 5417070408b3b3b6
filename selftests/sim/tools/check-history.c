// SPDX-License-Identifier: GPL-2.0-only
/* check-history FILE...: judges the logs of all clients of one index. */
#include <err.h>
#include <errno.h>

#include "history/history.h"

int main(int argc, char **argv)
{
	static struct history history;
	u32 unknown = 0;

	if (argc < 2)
		errx(2, "usage: check-history FILE...");
	for (int i = 1; i < argc; i++) {
		FILE *file = fopen(argv[i], "r");

		if (!file)
			err(3, "%s", argv[i]);
		if (!history_read(&history, file, argv[i]))
			return 3;
		fclose(file);
	}
	if (!history_check(&history, stdout))
		return 1;
	for (u32 i = 0; i < history.nr_ops; i++)
		unknown += history.ops[i].status == -ECOMM;
	printf("%u operations, %u outcomes unknown: promises kept\n", history.nr_ops, unknown);
	return 0;
}
