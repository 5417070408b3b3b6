// SPDX-License-Identifier: GPL-2.0-only
/*
 * TASK HOW [FROM [DIRECTORY]]: counts the bytes of each piece and, if it is built
 * to write, adds one to each. From that offset on, it then does as HOW says:
 *
 * behave	nothing more
 * abort, exit, fail, hang
 * scribble	store to the piece, whatever it has declared
 * meet		leave its server's process id in the directory, and wait for a second file
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <yonder/task.h>

#ifndef ABI
#define ABI	YONDER_TASK_ABI
#endif

#ifndef FLAGS
#define FLAGS	0
#endif

static int start(struct yonder_task_run *run)
{
	return run->argc < 2;
}

static int count_files(const char *path)
{
	DIR *dir = opendir(path);
	int entries = 0;

	if (!dir)
		abort();
	while (readdir(dir))
		entries++;
	closedir(dir);
	return entries - 2;
}

static void meet(const char *dir)
{
	char path[4096];

	snprintf(path, sizeof(path), "%s/%d", dir, getppid());
	close(creat(path, 0644));
	while (count_files(dir) < 2)
		usleep(5000);
}

static int map(struct yonder_task_run *run, const struct yonder_task_piece *piece, void *result)
{
	const char *how = run->argv[1];
	unsigned char *bytes = piece->data;

	*(uint64_t *)result += piece->len;
	for (size_t i = 0; FLAGS && i < piece->len; i++)
		bytes[i]++;
	if (run->argc > 2 && piece->offset < strtoull(run->argv[2], NULL, 0))
		return 0;

	if (!strcmp(how, "abort"))
		abort();
	if (!strcmp(how, "exit"))
		exit(0);
	while (!strcmp(how, "hang"))
		pause();
	if (!strcmp(how, "scribble"))
		bytes[0]++;
	if (!strcmp(how, "meet"))
		meet(run->argv[3]);
	if (strcmp(how, "fail") != 0)
		return 0;
	snprintf(run->text, YONDER_TASK_TEXT_SIZE, "no luck at %llu",
		 (unsigned long long)piece->offset);
	return -1;
}

static void combine(struct yonder_task_run *run, void *result, const void *other)
{
	*(uint64_t *)result += *(const uint64_t *)other;
}

static void report(struct yonder_task_run *run, const void *result)
{
	snprintf(run->text, YONDER_TASK_TEXT_SIZE, "%llu", *(const unsigned long long *)result);
}

const struct yonder_task yonder_task = {
	.abi = ABI,
	.flags = FLAGS,
	.result_size = sizeof(uint64_t),
	.start = start,
	.map = map,
	.combine = combine,
	.report = report,
};
