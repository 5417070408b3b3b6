/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_BUG_H
#define _SHIM_LINUX_BUG_H

#include <hooks.h>
#include <linux/build_bug.h>

#define WARN_ON_ONCE(condition) ({					\
	bool shim_failed = (condition);					\
									\
	if (unlikely(shim_failed))					\
		shim_warn(__FILE__, __LINE__, #condition);		\
	shim_failed;							\
})
#define WARN_ON	WARN_ON_ONCE

#endif /* _SHIM_LINUX_BUG_H */
