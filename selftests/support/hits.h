/* SPDX-License-Identifier: GPL-2.0-only */
/* Telling whether libyonder has answered a get by itself. For one file of a program. */
#ifndef _SELFTESTS_HITS_H
#define _SELFTESTS_HITS_H

#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <yonder.h>

#include "must.h"

/* Those of this thread. */
static __thread unsigned long ioctls;

int ioctl(int fd, unsigned long request, ...)
{
	va_list args;
	void *arg;

	va_start(args, request);
	arg = va_arg(args, void *);
	va_end(args);
	ioctls++;
	return (int)syscall(SYS_ioctl, fd, request, arg);
}

/* Whether a get of @key takes no ioctl. */
static inline bool hits(int fd, const char *key)
{
	unsigned long before = ioctls;

	yonder_get(fd, key, strlen(key), NULL, 0, NULL);
	return ioctls == before;
}

/* Gets @key until this thread finds it in the mapping. A buffer too small would never do. */
static inline bool comes_to_hit(int fd, const char *key)
{
	static __thread char value[4096];
	double start = now();

	do {
		for (int i = 0; i < 100; i++)
			yonder_get(fd, key, strlen(key), value, sizeof(value), NULL);
		if (hits(fd, key))
			return true;
	} while (keep_polling(start));
	return false;
}

#endif /* _SELFTESTS_HITS_H */
