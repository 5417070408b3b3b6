/* SPDX-License-Identifier: GPL-2.0-only */
/* Stacks to switch between, with or without AddressSanitizer. */
#ifndef _SIM_CONTEXT_H
#define _SIM_CONTEXT_H

#include <stddef.h>

struct context {
	void *registers[5];
	const void *stack;
	size_t stack_size;
};

/* Run @main, which never returns, in @to. That is zeroed, or has a stack to use again. */
void context_start(struct context *from, struct context *to, void (*main)(void));
void context_switch(struct context *from, struct context *to);

#endif /* _SIM_CONTEXT_H */
