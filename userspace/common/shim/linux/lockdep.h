/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_LOCKDEP_H
#define _SHIM_LINUX_LOCKDEP_H

#include <linux/bug.h>

#define lockdep_is_held(lock)		READ_ONCE((lock)->held)
#define lockdep_assert(condition)	((void)WARN_ON_ONCE(!(condition)))
#define lockdep_assert_held(lock)	((void)WARN_ON_ONCE(!lockdep_is_held(lock)))

#endif /* _SHIM_LINUX_LOCKDEP_H */
