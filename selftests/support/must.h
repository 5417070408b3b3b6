/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Failing from places that have no test to assert in: helpers, threads, child
 * processes and tools. The process exits with status 1, which fails its test.
 */
#ifndef _SELFTESTS_MUST_H
#define _SELFTESTS_MUST_H

#include <stdbool.h>
#include <stddef.h>

void die_at(const char *file, int line, const char *format, ...)
	__attribute__((noreturn, format(printf, 3, 4)));
int must_at(const char *file, int line, const char *call, int result);

#define die(...)	die_at(__FILE__, __LINE__, __VA_ARGS__)

/* For a call of libyonder, whose result it gives. */
#define must(call)	must_at(__FILE__, __LINE__, #call, call)

/* Zeroed. */
void *must_alloc(size_t size);

/* Waits for a child process, which must exit with status 0. */
void must_join(int pid);

/* Seconds on the monotonic clock. */
double now(void);

/* Pauses briefly; false once @start is too long ago for anything to be still due. */
bool keep_polling(double start);

/* @n, or many times that under `make soak`. */
unsigned long scaled(unsigned long n);

#endif /* _SELFTESTS_MUST_H */
