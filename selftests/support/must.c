// SPDX-License-Identifier: GPL-2.0-only

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <yonder.h>

#include "must.h"

#define POLL_SECONDS	20
#define POLL_PAUSE_US	5000
#define SOAK_FACTOR	10

void die_at(const char *file, int line, const char *format, ...)
{
	va_list args;

	fprintf(stderr, "# %s:%d: ", file, line);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	_exit(1);
}

int must_at(const char *file, int line, const char *call, int result)
{
	if (result < 0)
		die_at(file, line, "%s: %s (%s)", call, yonder_error(), strerrorname_np(-result));
	return result;
}

void *must_alloc(size_t size)
{
	void *p = calloc(1, size);

	if (!p)
		die("out of memory");
	return p;
}

void must_join(int pid)
{
	int status;

	if (pid < 0 || waitpid(pid, &status, 0) != pid)
		die("no child process: %m");
	if (status)
		die("a child process ended with wait status %#x", status);
}

double now(void)
{
	struct timespec ts;

	clock_gettime(CLOCK_MONOTONIC, &ts);
	return ts.tv_sec + ts.tv_nsec / 1e9;
}

bool keep_polling(double start)
{
	usleep(POLL_PAUSE_US);
	return now() - start < POLL_SECONDS;
}

unsigned long scaled(unsigned long n)
{
	return getenv("YONDER_SOAK") ? n * SOAK_FACTOR : n;
}
