/* SPDX-License-Identifier: MIT */
#ifndef _LIBYONDER_INTERNAL_H
#define _LIBYONDER_INTERNAL_H

#include "yonder.h"

#define YONDER_DEVICE	"/dev/yonder"

/* Each of these sets yonder_error() and returns @err, a negative error number. */
int yonder_fail(int err, const char *format, ...) __attribute__((format(printf, 2, 3)));
int yonder_fail_errno(int err);

/* Sets yonder_error() for an operation that has ended with EOPNOTSUPP, and returns that. */
int yonder_fail_no_atomics(void);

/* Opens the device, and returns a descriptor that is bound to no object. */
int yonder_device_open(void);

/* Opens the device, and returns a descriptor that is bound to the object @name. */
int yonder_bind(const char *name, enum yonder_kind kind, unsigned int flags);

/* An ioctl. @why is the sentence in @arg, or NULL if it has none. */
int yonder_request(int fd, unsigned long command, void *arg, const char *why);

/* Submits @op alone, and returns its status. */
int yonder_run(int fd, struct yonder_op *op);

/* Has the module run all of a batch but its first @done operations. */
int yonder_submit_rest(int fd, struct yonder_op *ops, size_t nr, size_t done);

/* A descriptor has been opened, whose number may have meant an index before. */
void yonder_records_opened(void);

/* @fd is about to be closed. Unmaps what only this thread's use of it has kept mapped. */
void yonder_records_closing(int fd);

/* Copies @name into a request's field, if it fits. The module checks the rest. */
int yonder_set_name(char field[YONDER_NAME_MAX + 1], const char *name);

/* A struct yonder_range, with its prefix folded into its bounds. */
struct yonder_bounds {
	unsigned char from[YONDER_KEY_MAX];
	unsigned char to[YONDER_KEY_MAX];
	size_t from_len;
	size_t to_len;
	uint64_t limit;
	unsigned int flags;
};

int yonder_bounds_init(struct yonder_bounds *bounds, const struct yonder_range *range);

#endif /* _LIBYONDER_INTERNAL_H */
