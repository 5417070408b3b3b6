/* SPDX-License-Identifier: GPL-2.0-only */
/* Stands in for kernel/base/compat.h, which comes later on the include path. */
#ifndef _SHIM_COMPAT_H
#define _SHIM_COMPAT_H

#include <linux/random.h>
#include <linux/unaligned.h>

#endif /* _SHIM_COMPAT_H */
