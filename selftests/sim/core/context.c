// SPDX-License-Identifier: GPL-2.0-only
#include "context.h"

#include <err.h>
#include <linux/compiler.h>
#include <sanitizer/asan_interface.h>
#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>
#include <ucontext.h>

#define STACK_SIZE	(256 * 1024)
#define GUARD_SIZE	65536

#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

static struct context *starter;
static void (*starting)(void);

/*
 * swapcontext() makes two system calls, and AddressSanitizer takes longjmp()
 * for an unwinding. The compiler's own pair does neither.
 */
__attribute__((no_sanitize("address", "undefined")))
static noinline void jump(struct context *to)
{
	__builtin_longjmp(to->registers, 1);
}

/* Goes through @first, if given, to a stack that has not run yet. */
__attribute__((no_sanitize("address", "undefined")))
static noinline void switch_to(struct context *from, struct context *to, ucontext_t *first)
{
	static void (*volatile opaque_jump)(struct context *to) = jump;
	void *fake_stack = NULL;

	if (__sanitizer_start_switch_fiber)
		__sanitizer_start_switch_fiber(&fake_stack, to->stack, to->stack_size);
	if (!__builtin_setjmp(from->registers)) {
		if (first)
			setcontext(first);
		opaque_jump(to);
	}
	if (__sanitizer_finish_switch_fiber)
		__sanitizer_finish_switch_fiber(fake_stack, NULL, NULL);
}

void context_switch(struct context *from, struct context *to)
{
	switch_to(from, to, NULL);
}

static void begin(void)
{
	if (__sanitizer_finish_switch_fiber)
		__sanitizer_finish_switch_fiber(NULL, &starter->stack, &starter->stack_size);
	starting();
}

static void make_stack(struct context *context)
{
	char *stack = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);

	if (stack == MAP_FAILED || mprotect(stack, GUARD_SIZE, PROT_NONE))
		err(3, "cannot make a stack");
	*context = (struct context){ .stack = stack + GUARD_SIZE, .stack_size = STACK_SIZE };
}

void context_start(struct context *from, struct context *to, void (*main)(void))
{
	ucontext_t first;

	if (!to->stack)
		make_stack(to);
	ASAN_UNPOISON_MEMORY_REGION(to->stack, to->stack_size);
	if (getcontext(&first))
		err(3, "cannot make a context");
	first.uc_stack = (stack_t){ .ss_sp = (void *)to->stack, .ss_size = to->stack_size };
	makecontext(&first, begin, 0);
	starter = from;
	starting = main;
	switch_to(from, to, &first);
}
