/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_DELAY_H
#define _SHIM_LINUX_DELAY_H

#include <hooks.h>

#define msleep(ms)	(shim_might_sleep(), shim_relax())

#endif /* _SHIM_LINUX_DELAY_H */
